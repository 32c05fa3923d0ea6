PYTHON ?= python3
VENV := .venv

# A sourced ROS supplies rclpy and the messages. Otherwise they come from PyPI.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
ENVIRONMENT := $(VENV)/installed
else
ENVIRONMENT := $(VENV)/ros-installed
endif

.PHONY: test
test: $(ENVIRONMENT)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(VENV)/bin/python -m pytest

$(VENV)/installed: setup.cfg setup.py test/requirements.txt
	$(PYTHON) -m venv $(VENV_OPTIONS) $(VENV)
	$(VENV)/bin/pip install --quiet -r test/requirements.txt -e '.[torch]'
	touch $@

$(VENV)/ros-installed: $(VENV)/installed $(wildcard test/interfaces/*.*)
	$(VENV)/bin/pip install --quiet -r test/interfaces/requirements.txt
	$(VENV)/bin/python test/interfaces/install.py
	touch $@
