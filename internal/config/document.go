package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// document parses a file's text, and returns its top block, or nil after reporting why there is none.
func (r *report) document(text []byte) *block {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var top *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && top == nil:
			r.add(Problem{Message: "is empty"})
			return nil
		case errors.Is(err, io.EOF):
			return value{report: r, line: top.Line, node: top}.block()
		case err != nil:
			r.add(syntaxProblem(err, text))
			return nil
		case isNull(document.Content[0]):
		case top != nil:
			r.add(Problem{Line: document.Line, Message: "a second YAML document begins here: remove the ---, or move it to a file of its own"})
			return nil
		default:
			top = document.Content[0]
		}
	}
}

// noBreakSpace comes with text copied from a web page, and cannot be told from a space by eye.
const (
	noBreakSpace    = "\u00a0"
	noBreakSpaceFix = "replace the no-break spaces (U+00A0) with plain ones"
)

func syntaxProblem(err error, text []byte) Problem {
	parts := yamlError.FindStringSubmatch(err.Error())
	if parts == nil {
		return Problem{Message: err.Error()}
	}
	line, _ := strconv.Atoi(parts[1])
	cause, fix := parts[2], "check the indentation (spaces, not tabs), colons and quotes here and just below"
	switch {
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "control characters"):
		fix = "save the file as UTF-8"
	case strings.HasPrefix(cause, "unknown anchor"):
		// The library quotes the name, which may be a password that begins with a star.
		cause, fix = "unknown anchor", "put quotes around a value that begins with *"
	case strings.Contains(cause, "expected ',' or '}'") && bytes.Contains(text, []byte("/{")):
		fix = "put quotes around a path that has braces, here or just below"
	case bytes.Contains(text, []byte(noBreakSpace)):
		fix = noBreakSpaceFix
	}
	return Problem{Line: line, Message: "not valid YAML (" + cause + "): " + fix}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
