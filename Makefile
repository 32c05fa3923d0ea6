VENV := .venv
ifndef PYTHON
PYTHON := $(shell $(SHELL) tools/find-python $(VENV))
endif
NO_PYTHON := Install Python $(file < .python-version) with its venv module: \
	no complete Python 3.10 to $(file < .python-version) was found, and ONNX Runtime needs one
# Packages are installed without bytecode, so that only what is imported is compiled, and once.
unexport PYTHONDONTWRITEBYTECODE
# Open3D's wheel links to these without containing them.
OPEN3D_LIBRARIES := libegl1 libgl1 libusb-1.0-0
# Later releases accept more, so the kernels are also compiled with that of CUDA 13.0.
OLDER_NVRTC := nvidia-cuda-nvrtc==13.0.*
APT_GET = $(if $(filter 0,$(shell id -u)),,sudo) apt-get -qq

# A sourced ROS supplies rclpy and the messages. Otherwise the tests take them from PyPI.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
PACKAGES := $(VENV)/has-test-tools
else
PACKAGES := $(VENV)/has-ros
MESSAGES := $(VENV)/has-messages
endif

# An environment of another Python, or one whose Python is gone, is made again.
version_of = $(shell "$(1)" -V 2>&1 || true)
ifneq ($(call version_of,$(VENV)/bin/python),$(call version_of,$(PYTHON)))
VENV_OPTIONS += $(if $(wildcard $(VENV)/pyvenv.cfg),--clear)
.PHONY: $(VENV)/has-package
endif

.PHONY: demo test test-all lint
demo: $(VENV)/has-package
	$(VENV)/bin/bev-perception demo

test: SELECTION := -m "not slow"
test test-all: $(VENV)/has-package
	$(MAKE) --jobs 2 lint $(MESSAGES)
	OMP_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(VENV)/bin/python -m pytest -p xdist -p timeout -n 2 --dist loadfile $(SELECTION)

lint: $(PACKAGES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports --no-cache --no-logo
	$(VENV)/bin/mypy

$(VENV)/has-package: setup.cfg setup.py
	$(if $(PYTHON),,$(error $(NO_PYTHON)))
	"$(PYTHON)" -m venv $(VENV_OPTIONS) $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile -e .
	touch $@

$(VENV)/has-test-tools: $(VENV)/has-package test/requirements.txt
	$(VENV)/bin/pip install --quiet --no-compile -r test/requirements.txt -e '.[torch,ray]'
	$(VENV)/bin/pip install --quiet --no-compile --no-deps nuscenes-devkit
	$(VENV)/bin/pip install --quiet --upgrade --target $(VENV)/older-nvrtc '$(OLDER_NVRTC)'
	$(VENV)/bin/python -c "import open3d" 2>/dev/null \
		|| { $(APT_GET) update && $(APT_GET) install $(OPEN3D_LIBRARIES); }
	touch $@

$(VENV)/has-ros: $(VENV)/has-test-tools test/interfaces/requirements.txt
	$(VENV)/bin/pip install --quiet --no-compile -r test/interfaces/requirements.txt
	touch $@

$(VENV)/has-messages: $(VENV)/has-ros test/interfaces/install.py bev_perception/messages/definitions.yaml
	$(VENV)/bin/python test/interfaces/install.py
	touch $@
