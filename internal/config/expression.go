package config

import (
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/expr"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// ValueType is the type of an expression that gives data.
func ValueType(scope expr.Scope) keys.Type[string] {
	return expressionType(func(text string) error {
		_, err := expr.CompileValue(text, scope)
		return err
	})
}

// ConditionType is the type of an expression that is true or false.
var ConditionType = expressionType(func(text string) error {
	_, err := expr.CompileCondition(text)
	return err
})

// expressionType allows several lines.
func expressionType(check func(text string) error) keys.Type[string] {
	return keys.One("CEL", func(v keys.Value) string {
		if v.LostItsNegation() {
			v.Redacted().Fail("begins with !, which means something else in YAML: put quotes around the whole expression")
			return ""
		}
		text := strings.TrimSpace(v.Verbatim())
		if err := check(text); err != nil && v.IsScalar() {
			v.Fail("%v", err)
		}
		return text
	})
}
