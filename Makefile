# Every target works on the server that PG_CONFIG names. See docs/development.md.

PG_CONFIG ?= pg_config
export PG_CONFIG

.PHONY: build install package demo demo-shards test test-valgrind lint bench clean
.NOTPARALLEL:

build install package test lint:
	@scripts/$@

demo:
	@scripts/run demo accounts

demo-shards:
	@scripts/run demo shards

test-valgrind:
	@PROFILE=$(or $(PROFILE),release) scripts/test --valgrind

bench:
	@scripts/run bench $(if $(QUICK),--quick) $(ONLY)

clean:
	cargo clean
	rm -rf dist
