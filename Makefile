.PHONY: help build slim dist docs test chaos bench lint

help: ## List the targets
	@awk -F ':.*## ' '/## / && !/awk/ {printf "%-6s %s\n", $$1, $$2}' Makefile

build: ## Build ./bufferbridge
	go build -o bufferbridge .

slim: ## Build ./bufferbridge without the embedded servers
	go build -tags slim -o bufferbridge .

dist: ## Build archives for Linux and macOS into dist/
	dev/dist

docs: ## Write docs/reference from the code
	TEST_WRITE_DOCS=1 go test -tags slim -count=1 -run '^TestReference' \
		$$(grep -rl --include='*_test.go' '^func TestReference' . | xargs -n1 dirname | sort -u)

test: ## Start real servers, and run every test
	dev/test

chaos: ## Inject faults under load, and judge the promises; SEED=N picks another run
	dev/chaos -seed $(or $(SEED),1)

bench: ## Measure rate, delay, throughput and memory; draw the docs' plots
	dev/bench

lint: ## Run golangci-lint, go vet, workflowcheck, and apidiff against the release
	dev/lint
