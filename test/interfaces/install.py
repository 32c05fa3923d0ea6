"""Generate the packages of definitions.yaml into the running virtual environment."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

PREFIX = Path(sys.prefix)
DEFINITIONS = Path(__file__).parents[2] / "bev_perception/messages/definitions.yaml"
MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>For tests</description>
  <maintainer email="maintainers@example.invalid">bev_perception maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>"""
PROJECT = """cmake_minimum_required(VERSION 3.20)
project({name})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)
rosidl_generate_interfaces({name} {files} DEPENDENCIES geometry_msgs std_msgs)
ament_package()"""


def cmake(*arguments):
    environment = os.environ | {
        "AMENT_PREFIX_PATH": str(PREFIX),
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    subprocess.run(["cmake", *arguments], env=environment, stdout=subprocess.DEVNULL, check=True)


def install(name, messages, source):
    (source / "msg").mkdir()
    for message, fields in messages.items():
        (source / "msg" / f"{message}.msg").write_text("\n".join(fields))
    files = " ".join(f"msg/{message}.msg" for message in messages)
    (source / "package.xml").write_text(MANIFEST.format(name=name))
    (source / "CMakeLists.txt").write_text(PROJECT.format(name=name, files=files))
    build = source / "build"
    options = [f"-DCMAKE_INSTALL_PREFIX={PREFIX}", f"-DPython3_EXECUTABLE={sys.executable}"]
    cmake("-S", source, "-B", build, "-Wno-author", "-DBUILD_TESTING=OFF", *options)
    cmake("--build", build, "--target", "install", "--parallel", str(os.cpu_count()))


if __name__ == "__main__":
    # The wheels name include folders of the machine that built them, which CMake rejects.
    for export in PREFIX.glob("share/*/cmake/*generator_pyExport.cmake"):
        export.write_text(re.sub(r'"/opt/python/[^"]*"', '""', export.read_text()))
    for package in yaml.safe_load(DEFINITIONS.read_text()).items():
        with tempfile.TemporaryDirectory() as folder:
            install(*package, Path(folder))
