from glob import glob

from setuptools import find_packages, setup

setup(
    packages=find_packages(include=["bev_perception", "bev_perception.*"]),
    # plugins/ and config/ are linked into the package, so every kind of install finds them alike.
    package_data={
        "bev_perception": [
            "py.typed",
            "plugins/*",
            "config/*",
            "*/*/*.cu",
            "*/*.yaml",
            "*/*.jinja",
            "*/*/*.jinja",
            "demo_model/*",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/bev_perception"]),
        ("share/bev_perception", ["package.xml"]),
        ("share/bev_perception/launch", glob("launch/*.launch.py")),
        ("share/bev_perception/config", glob("config/*")),
        ("lib/bev_perception", glob("scripts/*")),
    ],
    entry_points={"console_scripts": ["bev-perception = bev_perception.cli.main:main"]},
    python_requires=">=3.10",
)
