"""The thesis's protocol on Hawaii's SO2 of 2010-2012, beside WEKA 3.6's SMO: `python -m benchmarks.weka`.

Needs Debian's `weka` package and AIRSPARK_DATA. Both sides get the same rows and draw their own 10 folds.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from airspark.cluster.session import connect
from airspark.config import Settings, StudySettings
from airspark.experiments.svm import Task, measures, read_study_rows, run_trial, same_day_task
from benchmarks.timing import print_table

JAR = "/usr/share/java/weka.jar"
SMO = "weka.classifiers.functions.SMO"
CLASSIFIERS = {
    "single": [SMO],
    "bagged": ["weka.classifiers.meta.Bagging", "-I", "10", "-W", SMO],
    "boosted": ["weka.classifiers.meta.AdaBoostM1", "-I", "10", "-W", SMO],
}
ALLOWED_POINTS = 0.5


def arff(task: Task) -> str:
    header = ["@relation air", *(f"@attribute '{name}' numeric" for name in task.x)]
    rows = task.x.assign(risk=task.labels).to_csv(header=False, index=False, na_rep="?")
    return "\n".join([*header, "@attribute risk {False,True}", "@data", rows])


def weka(classifier: list[str], file: Path) -> tuple[float, float]:
    """Cross-validated accuracy in percent, and the seconds to build one model on all the rows."""
    command = ["java", "-cp", JAR, classifier[0], "-t", str(file), "-x", "10", *classifier[1:]]
    output = subprocess.check_output(command, text=True)
    accuracy = re.findall(r"Correctly Classified Instances +\d+ +([\d.]+)", output)[-1]
    return float(accuracy), float(re.findall(r"Time taken to build model: ([\d.]+)", output)[0])


def main() -> None:
    if not (os.path.exists(JAR) and (data := os.environ.get("AIRSPARK_DATA"))):
        sys.exit("This benchmark needs WEKA (apt-get install weka) and the data folder in AIRSPARK_DATA.")
    settings = Settings(study=StudySettings(rounds=(10,)))
    with tempfile.TemporaryDirectory() as folder:
        with connect(None) as cluster:
            files = [os.path.abspath(f"{data}/hawaii-so2/{year}.csv") for year in (2010, 2011, 2012)]
            _, rows = read_study_rows(cluster, files, settings, folder)
        task = same_day_task(rows, settings.event_threshold("so2"), 10, settings.seed)
        trials = [run_trial(settings.study, settings.seed, task, f, "linear", "none") for f in range(10)]
        ours = measures(pd.DataFrame([record for trial in trials for record in trial]))
        file = Path(folder, "hawaii.arff")
        file.write_text(arff(task))
        table = []
        for row in ours.itertuples():
            accuracy, seconds = weka(CLASSIFIERS[row.learner], file)
            own = 100 * row.accuracy
            table.append([row.learner, own, accuracy, own - accuracy, row.build_seconds, seconds])
    header = ["airspark: %", "WEKA: %", "points", "airspark: build s (90% of rows)", "WEKA: build s"]
    print_table([f"Linear SVM, {len(rows):,} rows", *header], table)
    if any(abs(row[3]) > ALLOWED_POINTS for row in table):
        sys.exit(f"An accuracy is over {ALLOWED_POINTS} points from WEKA's.")


if __name__ == "__main__":
    main()
