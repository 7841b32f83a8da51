package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/bufferbridge/bufferbridge/apilimit"
)

type variableOptions struct {
	Name string `json:"name"`
}

// openVariable takes API rules from the environment.
func openVariable(options variableOptions) (apilimit.Source, error) {
	return apilimit.SourceFunc(func(context.Context) ([]byte, error) {
		text, set := os.LookupEnv(options.Name)
		if !set {
			return nil, fmt.Errorf("%s is not set", options.Name)
		}
		return []byte(text), nil
	}), nil
}

// parseLines reads lines of an app, a path, a limit and a unit.
func parseLines(text []byte) (rules apilimit.Rules, err error) {
	for i, line := range strings.Split(strings.TrimSpace(string(text)), "\n") {
		var (
			app   string
			limit apilimit.Limit
		)
		if _, err := fmt.Sscan(line, &app, &limit.API, &limit.Limit, &limit.Unit); err != nil {
			return rules, &apilimit.RuleError{Line: i + 1, Err: fmt.Errorf("write APP PATH LIMIT UNIT: %w", err)}
		}
		rules.Configs = append(rules.Configs, apilimit.App{ID: app, Limits: []apilimit.Limit{limit}})
	}
	return rules, nil
}

// anyCase matches paths in any letter case against rules in lower case.
type anyCase struct{ apilimit.Matcher }

func newAnyCase(rules apilimit.Rules) (apilimit.Matcher, error) {
	tree, err := apilimit.NewTree(rules)
	return anyCase{tree}, err
}

func (m anyCase) Match(app, path string) (apilimit.Limit, bool) {
	return m.Matcher.Match(app, strings.ToLower(path))
}
