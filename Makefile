# Every target installs what it needs through tests/lab/setup. Those that boot a cluster need root.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.NOTPARALLEL:
.PHONY: help setup generate test lint demo bench bench-scale

LAB := tests/lab/run
TOOLS := . tests/lab/common.sh &&
# The tests mostly wait, so far more of them run at once than there are cores.
TEST_THREADS ?= 12

help: ## List the targets
	@awk -F ':.*## ' 'NF == 2 {printf "make %-12s %s\n", $$1, $$2}' Makefile

setup: ## Install the lab's programs
	@tests/lab/setup

generate: ## Rewrite the CRD, the chart's copy and the policy reference from the types
	UPDATE=1 cargo test --locked --test offline generated::

test: setup ## Run every test, on a throwaway cluster
	cargo test --locked --no-fail-fast
	$(LAB) cargo test --locked --tests --no-fail-fast -- --ignored --skip incidents:: --test-threads $(TEST_THREADS)
	$(LAB) cargo test --locked --test cluster -- --ignored incidents:: --test-threads $(TEST_THREADS) --show-output

lint: setup ## Check the Rust, shell, Helm, workflow and C# code
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	git grep -lE '^(#!/usr/bin/env bash|#!/bin/(ba)?sh|# shellcheck shell=)' -- ':!*.rs' ':!*.md' | xargs shellcheck --external-sources
	$(TOOLS) helm lint --strict charts/unstarve --set sources.default.url=http://prometheus:9090
	$(TOOLS) actionlint
	$(TOOLS) dotnet format whitespace tests/lab/orders --folder --verify-no-changes

demo: setup ## Starve a .NET service and watch the rescue
	cargo test --locked --bench incidents --no-run
	@$(LAB) cargo test --quiet --bench incidents -- --demo

bench: setup ## Race unstarve against the HPA; ARGS="spike" runs one scenario, ARGS=--help says more
	cargo test --locked --bench incidents --no-run
	$(LAB) cargo test --quiet --bench incidents -- $(ARGS)

bench-scale: setup ## Measure the operator with many policies
	cargo bench --locked --bench scale --no-run
	$(LAB) cargo bench --quiet --bench scale -- $(ARGS)
