package config

import (
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/expr"
)

// Condition reads an expression that is true or false, and returns its text. It may have several lines.
func (v Value) Condition() string {
	if v.Absent() {
		return ""
	}
	if v.lostItsNegation() {
		v.Redacted().Fail("begins with !, which means something else in YAML: put quotes around the whole expression")
		return ""
	}
	text := strings.TrimSpace(v.verbatim())
	_, err := expr.CompileCondition(text)
	if err != nil {
		v.Fail("%v", err)
	}
	return text
}

// lostItsNegation reports whether YAML has taken a leading ! for a tag. What is left may compile, and mean the opposite.
func (v Value) lostItsNegation() bool {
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
