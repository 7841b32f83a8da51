package config

import (
	"errors"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/expr"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// ValueType is the type of an expression that gives data.
func ValueType(scope expr.Scope) keys.Type[string] {
	return expressionType(func(text string) error {
		value, err := expr.CompileValue(text, scope)
		if err == nil && scope == expr.OfAnswer && value.IgnoresAnswer() {
			return errIgnoresAnswer
		}
		return err
	})
}

// ConditionType is the type of an expression that says something true or false about an answer.
var ConditionType = expressionType(func(text string) error {
	condition, err := expr.CompileCondition(text)
	if err == nil && condition.IgnoresAnswer() {
		return errIgnoresAnswer
	}
	return err
})

var errIgnoresAnswer = errors.New("reads only the message: the body of the answer is response.body")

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
