package keys

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// A file's values may have ${NAME} and ${NAME:-default}. They are replaced after the YAML is parsed, so a variable's
// text is only ever a value. os.Expand is not used, because it would also replace a bare $NAME, which released files
// may have.

// variable matches an escaped $${, a whole variable, or the start of one that is malformed. It leaves ${1} alone,
// which PromQL uses.
var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(?:(:-)([^{}]*))?(\})?`)

// lookalike matches what a shell or Kubernetes would take for a variable, and what is nearly one: $STAGE, $(STAGE) and
// ${ STAGE }. A bare name must be in capitals, since URLs have such parameters as $filter.
var lookalike = regexp.MustCompile(`(?:^|[^$])\$(?:([A-Z_][A-Z0-9_]*)\b|\(\s*([A-Za-z_]\w*)\s*\)|\{\s+([A-Za-z_]\w*))`)

// maxExpandedBytes limits the text that variables put into one file, which would otherwise be their size times their uses.
const maxExpandedBytes = 1 << 20

// unexpandedKeys hold text in which ${ has a meaning of its own.
var unexpandedKeys = []string{"rules", "configs", "script"}

// secretBefore matches the part of a URL or of JSON that comes just before a secret, such as "?token=".
var secretBefore = regexp.MustCompile(`(` + LooksSecret.String() + `)\w*"?\s*[=:]\s*"?[^,&"]*$`)

// secretName matches the name of a variable that holds a secret, such as SLACK_TOKEN.
var secretName = regexp.MustCompile(`(` + LooksSecret.String() + `)$`)

// expander replaces the variables of one file.
type expander struct {
	report *Report
	// expanded has the values that had a variable, so that an alias cannot carry one into a secret's place.
	expanded map[*yaml.Node]bool
	// bytes counts what the variables have put in.
	bytes int
}

func (r *Report) expandVariables(top *yaml.Node) {
	e := expander{report: r, expanded: make(map[*yaml.Node]bool)}
	e.expand(top, "", false)
}

// expand works on the value of a key, and on all that is beneath it.
func (e *expander) expand(node *yaml.Node, key string, isSecret bool) {
	switch node.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			name := strings.ToLower(pair[0].Value)
			if !slices.Contains(unexpandedKeys, name) {
				e.expand(pair[1], pair[0].Value, isSecret || holdsSecret(name))
			}
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			e.expand(item, key, isSecret)
		}
	case yaml.AliasNode:
		if isSecret && e.expanded[node.Alias] && !LooksLikeRef.MatchString(node.Alias.Value) {
			e.refuseSecret(node, key)
		}
	default:
		e.expandScalar(node, key, isSecret)
	}
}

func holdsSecret(key string) bool {
	return strings.HasSuffix(key, "_ref") || key == "header_refs" || LooksSecret.MatchString(key) && key != "token_url"
}

func (e *expander) expandScalar(node *yaml.Node, key string, isSecret bool) {
	if !strings.Contains(node.Value, "$") || e.bytes > maxExpandedBytes {
		return
	}
	// In file:${STAGE}-key, the variable is only a part of the secret's name.
	isSecret = isSecret && !LooksLikeRef.MatchString(node.Value)
	if !isSecret {
		e.warnOfLookalike(node, key)
	}
	if !strings.Contains(node.Value, "${") {
		return
	}
	var (
		result strings.Builder
		text   = node.Value
		done   int
	)
	for _, at := range variable.FindAllStringSubmatchIndex(text, -1) {
		group := func(i int) string { return text[max(at[2*i], 0):max(at[2*i+1], 0)] }
		name, hasDefault, otherwise, closed := group(1), group(2) != "", group(3), group(4) != ""
		value, isSet := os.LookupEnv(name)
		switch {
		case name == "":
			value = "${"
		case isSecret || secretName.MatchString(name) || secretBefore.MatchString(text[max(at[0]-maxText, 0):at[0]]):
			e.refuseSecret(node, key)
			return
		case !closed:
			e.fail(node, key, "write a variable as ${NAME} or ${NAME:-default}, or write $${ for a plain ${")
			return
		case value == "" && hasDefault:
			value = otherwise
		case !isSet:
			e.fail(node, key, "the variable "+name+" is not set: set it, or give it a default, as in ${"+name+":-value}")
			return
		case value == "":
			e.report.Add(Problem{Line: node.Line, Key: key, Warning: true, Message: "the variable " + name + " is empty: if it may be, write ${" + name + ":-}"})
		}
		e.bytes += len(value)
		if e.bytes > maxExpandedBytes {
			e.fail(node, key, fmt.Sprintf("with %s, the variables in this file come to more than the limit of %d bytes", name, maxExpandedBytes))
			return
		}
		result.WriteString(text[done:at[0]] + value)
		done = at[1]
		e.expanded[node] = e.expanded[node] || name != ""
	}
	node.Value = result.String() + text[done:]
	// Without quotes, a number is a number, as if it had been typed there. That matters to a plug-in's options.
	typed := yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}
	if tag := typed.ShortTag(); node.Style == 0 && slices.Contains([]string{"!!int", "!!float", "!!bool"}, tag) {
		node.Tag = tag
	}
}

func (e *expander) warnOfLookalike(node *yaml.Node, key string) {
	// The warning quotes the name, which in a URL's password or token would be a part of a secret.
	at := lookalike.FindStringSubmatchIndex(node.Value)
	if at == nil || secretBefore.MatchString(node.Value[max(at[0]-maxText, 0):at[0]+1]) {
		return
	}
	name := Shorten(string(lookalike.ExpandString(nil, "$1$2$3", node.Value, at)))
	e.report.Add(Problem{
		Line: node.Line, Key: key, Warning: true,
		Message: "is used as it is written, though " + name + " looks like a variable: for one, write ${" + name + "}",
	})
}

func (e *expander) refuseSecret(node *yaml.Node, key string) {
	e.fail(node, key, "a variable here would put a secret into Temporal: write a reference such as env:BUFFERBRIDGE_NAME, "+
		"under a key that ends in _ref or _refs, and the workers will read the secret themselves")
}

func (e *expander) fail(node *yaml.Node, key, message string) {
	e.report.Add(Problem{Line: node.Line, Key: key, Message: message})
}
