# Every target installs what it needs through tests/lab/setup. Those that boot a cluster need root.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.NOTPARALLEL:
.PHONY: help setup generate test test-upgrade lint demo bench bench-scale

# The lab ends with make, even if make is killed.
LAB := setpriv --pdeathsig TERM tests/lab/run
TOOLS := . tests/lab/common.sh &&
# The tests mostly wait, so far more of them run at once than there are cores.
TEST_THREADS ?= 8
RELEASE_BINARY := $(or $(CARGO_TARGET_DIR),target)/release/unstarve

help: ## List the targets
	@awk -F ':.*## ' 'NF == 2 {printf "make %-13s %s\n", $$1, $$2}' Makefile

setup: ## Install the lab's programs
	@tests/lab/setup

generate: ## Rewrite the CRD, the chart's copy and the policy reference from the types
	UPDATE=1 cargo test --locked --test offline generated::

test: setup ## Run every test, on a throwaway kind cluster
	cargo test --locked --no-fail-fast
	$(LAB) cargo test --locked --tests --no-fail-fast -- --ignored --skip controller::upgrade:: --skip incidents:: --skip runtimes::probe:: --test-threads $(TEST_THREADS)
	$(LAB) bash -ec 'for group in runtimes::probe incidents::{calm,chain,look_alikes,culprits,overload}; do \
	  cargo test --locked --test cluster -- --ignored $$group --test-threads $(TEST_THREADS) --show-output; done'

# Not part of `test`: it compiles a second operator, and needs the history and a cluster of its own.
test-upgrade: export PREVIOUS_RELEASE ?= 1a02822
test-upgrade: setup ## Upgrade the chart from the previous release, in the middle of an episode
	cargo test --locked --test cluster --no-run
	tests/lab/archive release $(PREVIOUS_RELEASE) >/dev/null
	$(LAB) cargo test --locked --test cluster -- --ignored controller::upgrade::

lint: setup ## Check the dependencies, and the Rust, shell, Helm, workflow, Python and C# code
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	$(TOOLS) cargo deny --locked check --hide-inclusion-graph bans licenses sources \
	  --metadata-path <(cargo metadata --locked --format-version 1 --filter-platform host-tuple)
	git grep -lE '^(#!/usr/bin/env bash|#!/bin/(ba)?sh|# shellcheck shell=)' -- ':!*.rs' ':!*.md' | xargs shellcheck --external-sources
	$(TOOLS) helm lint --strict charts/unstarve
	$(TOOLS) helm lint --strict charts/unstarve --values examples/values/production.yaml
	$(TOOLS) actionlint
	$(TOOLS) ruff check --no-cache tests/lab/servers
	$(TOOLS) dotnet format whitespace tests/lab/orders --folder --verify-no-changes

# kind's second kubelet and its engine would take CPU from the services that these measure.
demo bench bench-scale: export LAB_CLUSTER ?= local
# So would the shared Traefik, which they do not use: it reloads whenever any pod comes or goes.
demo bench bench-scale: export LAB_TRAEFIK ?= none

demo: setup ## Starve a .NET service and watch the rescue
	cargo test --locked --bench incidents --no-run
	@$(LAB) cargo test --quiet --bench incidents -- --demo

bench: setup ## Race unstarve against the HPA; ARGS="spike" runs one scenario, ARGS=--help says more
	$(if $(UNSTARVE_BINARY),,cargo build --locked --release)
	cargo test --locked --bench incidents --no-run
	UNSTARVE_BINARY="$(abspath $(or $(UNSTARVE_BINARY),$(RELEASE_BINARY)))" $(LAB) cargo test --quiet --bench incidents -- $(ARGS)

bench-scale: setup ## Measure the operator with many policies
	cargo bench --locked --bench scale --no-run
	ulimit -n "$$(ulimit -Hn)" && $(LAB) cargo bench --quiet --bench scale -- $(ARGS)
