package keys

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/internal/yamltext"
)

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// ParseYAML parses a file's text, replaces its variables, and returns its top block. If there is none, it reports the
// reason and returns nil.
func (r *Report) ParseYAML(text []byte) *Block {
	r.text = text
	top := r.parse(text)
	if top == nil {
		return nil
	}
	r.expandVariables(top)
	if r.errors > 0 {
		return nil // Each value that lacks its variable would get a second error.
	}
	return Value{report: r, line: top.Line, node: top}.Block()
}

// ParseJSON is like ParseYAML for compact JSON, in which nothing is a variable.
func (r *Report) ParseJSON(text []byte) *Block {
	return Value{report: r, line: 1, node: r.parse(yamltext.FromJSON(text))}.Block()
}

func (r *Report) parse(text []byte) *yaml.Node {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var top *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && top == nil:
			r.Add(Problem{Message: "is empty"})
			return nil
		case errors.Is(err, io.EOF):
			return top
		case err != nil:
			r.Add(syntaxProblem(err, text))
			return nil
		case isNull(document.Content[0]): // An empty document is skipped.
		case top != nil:
			r.Add(Problem{
				Line:    document.Line,
				Message: "a second YAML document begins here: remove the ---, or move it to a file of its own",
			})
			return nil
		default:
			top = document.Content[0]
		}
	}
}

func syntaxProblem(err error, text []byte) Problem {
	parts := yamlError.FindStringSubmatch(err.Error())
	if parts == nil {
		return Problem{Message: err.Error()}
	}
	line, _ := strconv.Atoi(parts[1])
	cause, fix := yamltext.Explain(parts[2], text)
	return Problem{Line: line, Message: "not valid YAML (" + cause + "): " + fix}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
