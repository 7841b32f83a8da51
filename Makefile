.PHONY: help build slim test lint

help: ## List the targets
	@awk -F ':.*## ' '/## / && !/awk/ {printf "%-6s %s\n", $$1, $$2}' Makefile

build: ## Build ./bufferbridge
	go build -o bufferbridge .

slim: ## Build ./bufferbridge without the embedded servers
	go build -tags slim -o bufferbridge .

test: ## Start real servers, and run every test
	dev/test

lint: ## Run golangci-lint, go vet and workflowcheck
	dev/lint
