// Package expr is the expression language of the config: CEL, over a message and a target's answer. An expression has
// no clock and no randomness, so a retry gets the same result.
//
// An error of an evaluation never quotes the message or the answer, so it may be logged.
package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

const (
	// MaxLength is the longest expression, in bytes.
	MaxLength = 4096
	// maxNesting is how deep an expression's brackets and calls may go.
	maxNesting = 32
	// maxCost ends an evaluation. A step of a loop costs about 10, and so does a search through 100 bytes.
	maxCost = 500_000
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.OptionalTypes(), ext.Strings(), ext.Encoders(), cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		cel.ParserRecursionLimit(maxNesting),
	}
	for _, v := range variables {
		options = append(options, cel.Variable(v.name, v.kind))
	}
	return cel.NewEnv(options...)
})

// expression is compiled, and safe for concurrent use.
type expression struct {
	text    string
	program cel.Program
	// reads has the names of the variables that it uses.
	reads map[string]bool
	// isOptional is set if it may give no value.
	isOptional bool
}

// compile refuses an expression that can be seen not to give a value of the wanted type.
func compile(text string, want *cel.Type) (expression, error) {
	if len(text) > MaxLength {
		return expression{}, fmt.Errorf("write an expression of at most %d bytes", MaxLength)
	}
	env, err := environment()
	if err != nil {
		return expression{}, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return expression{}, describeIssue(issues.Errors()[0])
	}
	if want != cel.DynType && !checked.OutputType().IsAssignableType(want) {
		return expression{}, fmt.Errorf("the expression gives a value of type %s, where a %s is needed", checked.OutputType(), want)
	}
	program, err := env.Program(checked, cel.CostLimit(maxCost), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return expression{}, err
	}
	reads := make(map[string]bool)
	for _, reference := range checked.NativeRep().ReferenceMap() {
		reads[reference.Name] = true
	}
	isOptional := checked.OutputType().TypeName() == types.OptionalType.TypeName()
	return expression{text: text, program: program, reads: reads, isOptional: isOptional}, nil
}

// readsAny reports whether it reads a variable whose name begins with the prefix.
func (e expression) readsAny(prefix string) bool {
	return slices.ContainsFunc(variables, func(v variable) bool { return e.reads[v.name] && strings.HasPrefix(v.name, prefix) })
}

// IgnoresAnswer reports whether it reads the message, and nothing of the response.
func (e expression) IgnoresAnswer() bool { return e.readsAny("") && !e.readsAny("response.") }

const convertAdvice = "string(), int() and double() convert a value"

func describeIssue(issue *cel.Error) error {
	text := strings.TrimSuffix(issue.Message, " (in container '')")
	switch {
	case strings.HasPrefix(text, "undeclared reference"):
		text += `: put text in quotes, and write a field as body.name, or with a hyphen as body["first-name"]; the variables are ` + variableNames()
	case strings.HasPrefix(text, "Syntax error: token recognition error at: '="):
		text = "compare with ==, and not with ="
	case strings.HasPrefix(text, "found no matching overload"):
		text += ": " + convertAdvice
	}
	switch at := issue.Location; {
	case at.Line() > 1:
		return fmt.Errorf("at line %d, column %d of the expression: %s", at.Line(), at.Column()+1, text)
	case at.Line() == 1:
		return fmt.Errorf("at column %d of the expression: %s", at.Column()+1, text)
	default:
		return errors.New(text)
	}
}

func (e expression) evaluate(in *Input) (ref.Val, error) {
	value, _, err := e.program.Eval(activation{in})
	if err != nil {
		return nil, e.describeFailure(err)
	}
	return value, nil
}

var missingKey = regexp.MustCompile(`^no such key: ([\w.-]+)$`)

// describeFailure never passes on CEL's own text, which can quote a value.
func (e expression) describeFailure(err error) error {
	key := missingKey.FindStringSubmatch(err.Error())
	switch {
	case errors.Is(err, errBodyMissing):
		return errBodyMissing
	case errors.As(err, new(interpreter.EvalCancelledError)):
		return errors.New("it takes too many steps")
	case key != nil && strings.Contains(e.text, key[1]):
		return fmt.Errorf("there is no field %s: test for one with has()", key[1])
	case strings.HasPrefix(err.Error(), "no such key") || strings.HasPrefix(err.Error(), "index out of"):
		return errors.New("a field or an item that it reads is not there")
	default:
		return errors.New("a value is not of the type or in the range that it needs; " + convertAdvice)
	}
}

// Condition is an expression that is true or false.
type Condition struct{ expression }

// CompileCondition returns an error that says where in the text the fault is.
func CompileCondition(text string) (*Condition, error) {
	compiled, err := compile(text, cel.BoolType)
	if err != nil {
		return nil, err
	}
	return &Condition{compiled}, nil
}

// CompileFilter is like CompileCondition, for one that has only a message to go by.
func CompileFilter(text string) (*Condition, error) {
	condition, err := CompileCondition(text)
	if err == nil && condition.readsAny("response.") {
		return nil, errNoResponse
	}
	return condition, err
}

var errNoResponse = errors.New("there is no response yet: read only body, property and message")

// Holds fails unless the result is true or false. No other value stands in for one of those.
func (c *Condition) Holds(in *Input) (bool, error) {
	value, err := c.evaluate(in)
	if err != nil {
		return false, err
	}
	result, isBool := value.(types.Bool)
	if !isBool {
		return false, fmt.Errorf("it gives a value of type %s, and not true or false", value.Type().TypeName())
	}
	return bool(result), nil
}

// ReadsResponseBody reports whether the result can depend on the body of the answer.
func (c *Condition) ReadsResponseBody() bool { return c.reads[responseBody] }
