import compileall
import subprocess
import sys

SUBJECTS = (
    "reading",
    "nicedwi",
    "ivim",
    "preprocess",
    "lesion",
    "dce",
    "repeatability",
    "interfaces",
    "application",
    "batch",
)

# As after an install, so that no start-up includes compiling.
compileall.compile_dir("oncomri", quiet=1)
# A process each, so that none inherits another's memory.
for subject in sys.argv[1:] or SUBJECTS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{subject}"], check=True)
