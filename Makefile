PYTHON := python$(shell cat .python-version)
BIN := .venv/bin
VENV := .venv/made-by-$(PYTHON)
READY := .venv/ready

.PHONY: setup run test-quick test test-slow test-cuda lint bench bench-outside bench-scale study reproduce

setup: $(READY)

$(VENV):
	$(PYTHON) -m venv --clear .venv
	touch $@

# ma-gym pins a gym that no longer builds, and works with an older one, as VMAS does. JAX is only
# the GPU benchmark's peer, and lives apart because EvoTorch would import it at every start. So do
# rliable and Hydra's Optuna sweeper, which the tests check against, since they need older libraries.
$(READY): pyproject.toml requirements-dev.txt $(VENV)
	$(BIN)/pip install --quiet -r requirements-dev.txt -e .
	$(BIN)/pip install --quiet --no-deps ma-gym==0.0.13 gym==0.17.3 vmas==1.5.2
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/jax jax==0.12.2 jaxlib==0.12.2 ml_dtypes==0.7.0 opt_einsum==3.4.0
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/older rliable==1.2.0 arch==7.2.0 statsmodels==0.15.0 patsy==1.0.3 pandas==2.3.3 pytz hydra-optuna-sweeper==1.3.0 optuna==2.10.1 cmaes==0.13.1
	touch $@

run: setup
	$(BIN)/evomarl algo=de env=switch2

# Two test processes share the cores, so idle kernel threads must sleep rather than spin.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile
QUICK := de_operators noise policies control_tasks game_properties statistics outside_quirks reports tracing

test-quick: setup
	$(PYTEST) -m "not slow" -k "not fused_kernel" $(QUICK:%=tests/test_%.py)

test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

test-cuda: setup
	$(BIN)/pytest tests/cuda

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# JaxMARL is only a peer, and brings some ninety packages of its own.
.venv/peers: | $(READY)
	$(BIN)/pip install --quiet --target $@ jaxmarl==0.2.0 jax==0.12.2 distrax==0.1.9 optax==0.2.9

# BenchMARL would bring a torchvision of its own choosing, which it needs only for videos.
.venv/learners: | $(READY)
	$(BIN)/pip install --quiet --no-deps --target $@ stable-baselines3==2.9.2 benchmarl==1.5.2 torchrl==0.11.1 tensordict==0.11.0 pyvers orjson tqdm importlib_metadata zipp

bench-outside: setup .venv/learners
	$(BIN)/python -m benchmarks.outside $(ONLY)

bench: setup .venv/peers
	$(BIN)/python -m benchmarks.speed $(ONLY)

bench-scale: setup
	$(BIN)/python -m benchmarks.scale $(ONLY)

study: setup
	$(BIN)/evomarl compare study=$(NAME)$(if $(and $(FULL),$(wildcard conf/experiment/$(NAME)_full.yaml)),_full)

reproduce:
	$(MAKE) study NAME=thesis
	$(MAKE) study NAME=thesis_slow
	$(MAKE) study NAME=slides
