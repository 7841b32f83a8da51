package keys

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/internal/yamltext"
)

// Value is the value of one key or list item in a config, with its path and line.
//
// Its methods parse a scalar's text, and ignore the type that YAML infers. So quotes matter only around a name that looks
// like a float or a boolean. When a value is invalid, they report a problem and go on, so that one load finds every
// problem.
type Value struct {
	report *Report
	path   string
	line   int
	node   *yaml.Node // nil if the key is not there

	hidden   bool // the text may be a secret
	inString bool // part of JSON inside a string, whose line numbers are not those of the file
}

// Given reports whether the key is there, even if it has no value.
func (v Value) Given() bool { return v.node != nil }

// Absent reports whether the key is missing or has no value.
func (v Value) Absent() bool { return v.node == nil || isNull(v.node) }

// IsScalar reports whether the key has a single value.
func (v Value) IsScalar() bool { return !v.Absent() && v.node.Kind == yaml.ScalarNode }

// IsBlock reports whether the value is a block of keys.
func (v Value) IsBlock() bool { return !v.Absent() && v.node.Kind == yaml.MappingNode }

// IsList reports whether the value is a list.
func (v Value) IsList() bool { return !v.Absent() && v.node.Kind == yaml.SequenceNode }

// Node returns the value as YAML, or nil if the key is not there.
func (v Value) Node() *yaml.Node { return v.node }

// WithNode returns another value at the same place.
func (v Value) WithNode(node *yaml.Node) Value {
	v.node = node
	return v
}

// OrEmptyBlock returns a block with no keys in place of an absent value, so that reading it gives the defaults.
func (v Value) OrEmptyBlock() Value {
	if v.Absent() {
		v.node = &yaml.Node{Kind: yaml.MappingNode}
	}
	return v
}

// Report returns the report that gets the value's problems.
func (v Value) Report() *Report { return v.report }

// In returns a copy whose problems go to another report.
func (v Value) In(report *Report) Value {
	v.report = report
	return v
}

// Redacted returns a copy whose problems do not quote the value, which may be a secret.
func (v Value) Redacted() Value {
	v.hidden = true
	return v
}

// Problem returns an error at this place, and does not report it.
func (v Value) Problem(message string) Problem {
	p := Problem{Line: v.line, Key: v.path, Message: message}
	if !v.Absent() && !v.hidden {
		p.Value = v.node.Value
	}
	return p
}

// Fail reports an error at this place. The message should say how to fix it.
func (v Value) Fail(format string, args ...any) {
	v.report.Add(v.Problem(fmt.Sprintf(format, args...)))
}

// Warn reports a problem that does not stop the config from being used.
func (v Value) Warn(message string) {
	p := v.Problem(message)
	p.Warning = true
	v.report.Add(p)
}

// WarnOnce is like Warn, but does nothing if the key already has a problem.
func (v Value) WarnOnce(message string) {
	if !slices.ContainsFunc(v.report.Problems, func(p Problem) bool { return p.Key == v.path }) {
		v.Warn(message)
	}
}

// Verbatim returns a scalar as written, or "" if there is none.
func (v Value) Verbatim() string {
	if v.Absent() {
		return ""
	}
	if !v.IsScalar() {
		v.Fail("write a single value here, not a list or a block")
	}
	return v.node.Value
}

const maxText = 1024

// OneLine reads a single line of text, and trims the space around it. It refuses a template's placeholder.
func (v Value) OneLine() string {
	text := strings.TrimSpace(v.Verbatim())
	if len(text) > maxText || strings.ContainsFunc(text, unicode.IsControl) {
		v.Fail("write one line of at most %d bytes", maxText)
		return ""
	}
	if yamltext.IsPlaceholder(text) {
		v.Fail(yamltext.PlaceholderFix)
	}
	return text
}

// Text reads one line, such as a name. It warns if a tool seems to have taken the name for a number or a boolean.
func (v Value) Text() string {
	text := v.OneLine()
	switch {
	case text == "":
	case yamltext.IsScientific(v.node):
		v.WarnOnce("is used as it is written, but looks like a number that a tool has rewritten: " +
			"put quotes around it where it is first written")
	case yamltext.IsBoolean(v.node):
		v.WarnOnce(yamltext.BooleanFix)
	}
	return text
}

// Identifier is like Text, but it undoes Helm's rewriting of numbers: it reads 1.048576e+06 as 1048576. Do not use it for
// a name under which something is stored, such as a scheduler or a Kafka group. Earlier releases used such a name as it
// was written, so an upgrade would change it.
func (v Value) Identifier() string {
	if v.Absent() || !yamltext.IsScientific(v.node) {
		return v.Text()
	}
	id, err := yamltext.WholeNumber(v.node)
	if err != nil {
		v.Fail("%v", err)
	}
	return id
}

// LostItsNegation reports whether YAML has taken a leading ! for a tag. What is left of an expression may then mean the
// opposite.
func (v Value) LostItsNegation() bool {
	if strings.HasPrefix(v.node.Tag, "!") && !strings.HasPrefix(v.node.Tag, "!!") {
		return true
	}
	// The parser keeps no trace of a ! that stands alone, but the node begins there.
	lines := strings.Split(string(v.report.text), "\n")
	if v.inString || v.node.Line < 1 || v.node.Line > len(lines) {
		return false
	}
	line := []rune(lines[v.node.Line-1])
	return v.node.Column <= len(line) && strings.HasPrefix(string(line[v.node.Column-1:]), "! ")
}

// List reads a list, and reports an error if it has more than most items. An empty item is reported and left out.
func (v Value) List(most int) []Value {
	switch {
	case v.Absent():
		return nil
	case !v.IsList():
		v.Fail(`write a list, each item beginning with "- "`)
		return nil
	case len(v.node.Content) > most:
		v.Fail("has %d items, and the limit is %d", len(v.node.Content), most)
		return nil
	}
	var items []Value
	for i, node := range v.node.Content {
		item := Value{report: v.report, path: fmt.Sprintf("%s[%d]", v.path, i), line: node.Line, node: unalias(node)}
		if item.Absent() {
			item.Fail("is empty: fill it in, or remove its dash")
			continue
		}
		items = append(items, item)
	}
	return items
}

// Items reads a list, or a single value as a list of one.
func (v Value) Items(most int) []Value {
	if v.Absent() || v.IsList() {
		return v.List(most)
	}
	return []Value{v}
}

// Words reads a list, or one line of words separated by commas.
func (v Value) Words(most int) (words []string) {
	for _, item := range v.Items(most) {
		for word := range strings.SplitSeq(item.Text(), ",") {
			word = strings.TrimSpace(word)
			if word != "" {
				words = append(words, word)
			}
		}
	}
	return words
}
