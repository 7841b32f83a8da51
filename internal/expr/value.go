package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"github.com/tidwall/gjson"
)

// Value is an expression that gives data, such as a part of a request.
type Value struct {
	expression
	// constant is the JSON of an expression that reads no variable.
	constant string
	// field is set if the expression only names a field of a body. Such a field is copied as it is written. That is quick,
	// and keeps every digit of a number.
	field *bodyField
}

type bodyField struct {
	ofResponse bool
	// path is empty for the whole body.
	path string
}

// Scope says which variables an expression may read.
type Scope int

// The scopes.
const (
	OfMessage Scope = iota
	OfAnswer
)

var namesField = regexp.MustCompile(`^(response\.)?body(?:\.(\w+(?:\.\w+)*))?$`)

var inBraces = regexp.MustCompile(`^\$?\{+ *[\w.]+ *\}+$`)

// CompileValue returns an error that says where in the text the fault is.
func CompileValue(text string, scope Scope) (*Value, error) {
	if isBareText(text) {
		return nil, fmt.Errorf(`this is an expression, so text needs quotes inside those of YAML: write "'%s'", or a field such as body.id`, text)
	}
	if inBraces.MatchString(text) {
		return nil, errors.New("the whole value is an expression, so leave out the braces")
	}
	compiled, err := compile(text, cel.DynType)
	if err != nil {
		return nil, err
	}
	v := &Value{expression: compiled}
	switch parts := namesField.FindStringSubmatch(text); {
	case scope == OfMessage && v.readsAny("response."):
		return nil, errNoResponse
	case parts != nil:
		v.field = &bodyField{ofResponse: parts[1] != "", path: parts[2]}
	case gjson.Parse(text).Type == gjson.Number && json.Valid([]byte(text)):
		v.constant = text
	case !v.readsAny(""):
		v.constant, err = v.JSON(new(Input))
	}
	return v, err
}

var quotesOrVariable = regexp.MustCompile(`['"]|^[\[{]|\b(body|property|message\.|response\.)`)

// isBareText reports whether a text was plainly not meant as an expression. Some would be valid ones: 2024-01-01 is 2022.
func isBareText(text string) bool {
	return len(text) < 200 && !quotesOrVariable.MatchString(text) && !json.Valid([]byte(text))
}

// JSON returns the value as JSON, or "" if it is optional and not there, as body.?note can be.
func (v *Value) JSON(in *Input) (string, error) {
	if v.constant != "" {
		return v.constant, nil
	}
	if v.field != nil {
		raw, isJSON := in.jsonOf(v.field.ofResponse)
		if isJSON {
			return v.fieldOf(raw)
		}
	}
	value, err := v.evaluate(in)
	if err != nil && v.field != nil && !errors.Is(err, errBodyMissing) {
		return "", fmt.Errorf("there is no field %s, since the body is not JSON", v.text)
	}
	if err != nil || value == types.OptionalNone {
		return "", err
	}
	encoded, err := encode(value)
	return string(encoded), err
}

func (v *Value) fieldOf(body string) (string, error) {
	if v.field.path == "" {
		return strings.TrimSpace(body), nil
	}
	found := gjson.Get(body, v.field.path)
	if !found.Exists() {
		return "", fmt.Errorf("there is no field %s", v.text)
	}
	return found.Raw, nil
}

// Texts returns a text, a number or a truth value as one text, and a list of those as several. An optional value that is
// not there, or is null, gives none.
func (v *Value) Texts(in *Input) ([]string, error) {
	encoded, err := v.JSON(in)
	if err != nil || encoded == "" || encoded == "null" && v.isOptional {
		return nil, err
	}
	value := gjson.Parse(encoded)
	items := []gjson.Result{value}
	if value.IsArray() {
		items = value.Array()
	}
	texts := make([]string, len(items))
	for i, item := range items {
		switch item.Type {
		case gjson.String:
			texts[i] = item.Str
		case gjson.Null:
			return nil, fmt.Errorf("%s is null", v.name())
		case gjson.JSON:
			return nil, fmt.Errorf("%s has an object or a list, where text is needed", v.name())
		default:
			texts[i] = item.Raw
		}
	}
	return texts, nil
}

// Amount returns a number that is not negative, rounded up. Text that holds such a number will do. It returns at most
// the ceiling.
func (v *Value) Amount(in *Input, ceiling int64) (int64, error) {
	texts, err := v.Texts(in)
	if err != nil {
		return 0, err
	}
	amount, err := strconv.ParseFloat(strings.Join(texts, " "), 64)
	if err != nil || amount < 0 || math.IsNaN(amount) {
		return 0, fmt.Errorf("%s is not a number of 0 or more", v.name())
	}
	return int64(min(math.Ceil(amount), float64(ceiling))), nil
}

// name is what an error calls the value.
func (v *Value) name() string {
	if v.field != nil {
		return v.text
	}
	return "its value"
}
