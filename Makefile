PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint bench drills test-versions test-image test-compose dist clean java

demo: java $(VENV)/.base
	$(BIN)/airspark simulate --sites 12 --years 3 --out demo/simulated --outlook demo/outlook
	$(BIN)/airspark run demo/simulated --config conf/demo.toml --store demo/store
	@echo "This network is simulated. Open demo/store/report.html in a browser."

test: java $(VENV)/.test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: java $(VENV)/.bench $(VENV)/.chronos
	$(BIN)/python -m benchmarks $(BENCH)

# Thirty nights of bad deliveries, a failure of every write, each kind of damage, and killed drivers and workers.
drills: java $(VENV)/.test
	$(BIN)/pytest -m slow --capture=no tests/operations tests/deployment/test_cluster.py

# The main job on the oldest and newest Spark and over Spark Connect, each in an environment of its own.
test-versions: java $(VENV)/.test
	$(BIN)/pytest -m slow --capture=no tests/deployment/test_installs.py

# Builds the image and runs compose's services in it: with Docker, else buildah. ENGINE=buildah chooses.
test-image: $(VENV)/.test
	$(BIN)/pytest -m image --capture=no tests/deployment/test_image.py

# The cluster test, inside compose.
test-compose:
	docker compose run --build --rm test; status=$$?; docker compose rm --stop --force master worker-1 worker-2; exit $$status

# For `spark-submit --py-files`, which takes a zip but not a wheel.
dist:
	mkdir -p $(DIST)
	$(PYTHON) -c "import zipapp; \
	zipapp.create_archive('.', '$(DIST)/airspark.zip', main='airspark.cli:main', compressed=True, \
	filter=lambda path: path.parts[0] == 'airspark' and '__pycache__' not in path.parts)"

clean:
	rm -rf $(VENV) demo dist

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { echo \
	"Spark needs Java 17 or newer: 'sudo apt install default-jre-headless' or 'brew install openjdk@17'." >&2; exit 1; }

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into $(VENV); Spark is a large download."
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.test $(VENV)/.bench $(VENV)/.chronos: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@
