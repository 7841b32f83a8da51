package apilimit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Matcher finds the limit that a request counts against. It must be safe for concurrent use.
type Matcher interface {
	// Match is given a decoded path that begins with a slash. Requests of one app share a count if their
	// limits have the same API.
	Match(app, path string) (limit Limit, found bool)
}

// NewTree returns the usual Matcher. It walks a path by whole segments, and the deepest limit on the way
// wins. A literal segment is taken ahead of any pattern, with no way back. Of several patterns that match,
// the one that leads deeper wins, and else the first.
func NewTree(rules Rules) (Matcher, error) {
	t, regexps := make(tree), make(map[string]*regexp.Regexp)
	for _, app := range rules.Configs {
		if t[app.ID] == nil {
			t[app.ID] = new(node)
		}
		for _, limit := range app.Limits {
			if err := t[app.ID].add(limit, regexps); err != nil {
				return nil, &RuleError{rules.lines[limit.API], fmt.Errorf("api %.100q: %w", limit.API, err)}
			}
		}
	}
	return t, nil
}

type tree map[string]*node // by app

type node struct {
	limit    *Limit
	literals map[string]*node
	patterns []*node
	pattern  *regexp.Regexp // by which it is reached, if by one
}

// maxPatterns bounds those at one place, which a look-up must try one by one.
const maxPatterns = 100

func (n *node) add(limit Limit, regexps map[string]*regexp.Regexp) (err error) {
	for segment := range strings.SplitSeq(limit.API, "/") {
		inner, opens := strings.CutPrefix(segment, "{")
		inner, closes := strings.CutSuffix(inner, "}")
		switch {
		case segment == "":
		case opens && closes:
			if n, err = n.addPattern(inner, regexps); err != nil {
				return err
			}
		case strings.ContainsAny(segment, "{}") || strings.HasPrefix(segment, ":"):
			return errors.New("a pattern is one whole segment, such as {id} or {name:[a-z]+}, with no slash in it")
		case strings.ContainsAny(segment, "*?") || segment == "." || segment == "..":
			return errors.New("there are no wildcards, queries or relative segments: a limit covers all below its path, and {name:.*} any one segment")
		default:
			n = n.addLiteral(segment)
		}
	}
	n.limit = &limit
	return nil
}

func (n *node) addLiteral(segment string) *node {
	if n.literals == nil {
		n.literals = make(map[string]*node)
	}
	if n.literals[segment] == nil {
		n.literals[segment] = new(node)
	}
	return n.literals[segment]
}

func (n *node) addPattern(inner string, regexps map[string]*regexp.Regexp) (*node, error) {
	_, expression, given := strings.Cut(inner, ":")
	if !given {
		expression = "[0-9]+"
	}
	if regexps[expression] == nil {
		pattern, err := regexp.Compile(expression) // Alone first, so that it cannot reach out of the brackets.
		if err == nil {
			pattern, err = regexp.Compile("^(?:" + pattern.String() + ")$")
		}
		if err != nil {
			return nil, fmt.Errorf("write the pattern in Go's syntax, which has no look-around or back-references: %w", err)
		}
		regexps[expression] = pattern
	}
	if i := slices.IndexFunc(n.patterns, func(p *node) bool { return p.pattern == regexps[expression] }); i >= 0 {
		return n.patterns[i], nil
	}
	if len(n.patterns) == maxPatterns {
		return nil, fmt.Errorf("more than %d different patterns follow one path", maxPatterns)
	}
	child := &node{pattern: regexps[expression]}
	n.patterns = append(n.patterns, child)
	return child, nil
}

func (t tree) Match(app, path string) (Limit, bool) {
	if root := t[app]; root != nil {
		if limit, _ := root.deepest(path); limit != nil {
			return *limit, true
		}
	}
	return Limit{}, false
}

// deepest returns the limit for the rest of a path, if there is one at n or below, and how far below.
func (n *node) deepest(path string) (limit *Limit, depth int) {
	limit = n.limit
	segment, rest, _ := strings.Cut(strings.TrimLeft(path, "/"), "/")
	if segment == "" {
		return limit, 0
	}
	try := func(child *node) {
		if found, below := child.deepest(rest); found != nil && below >= depth {
			limit, depth = found, below+1
		}
	}
	if child := n.literals[segment]; child != nil {
		try(child)
		return limit, depth
	}
	for _, child := range n.patterns {
		if child.pattern.MatchString(segment) {
			try(child)
		}
	}
	return limit, depth
}
