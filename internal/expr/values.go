package expr

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// decode gives a body's JSON, or its text if it is not JSON.
func decode(body []byte) ref.Val {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	if err != nil || len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return types.String(body)
	}
	return adapter{}.NativeToValue(value)
}

// adapter turns decoded JSON into CEL's values. CEL's own would make every number a double, and so round a large id.
type adapter struct{}

func (a adapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case json.Number:
		return number(string(value))
	case map[string]any:
		return newObject(value)
	case []any:
		return types.NewDynamicList(a, value)
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

// number never rounds an integer. One that does not fit in 64 bits stays the text of its digits.
func number(text string) ref.Val {
	signed, err := strconv.ParseInt(text, 10, 64)
	if err == nil {
		return types.Int(signed)
	}
	unsigned, err := strconv.ParseUint(text, 10, 64)
	if err == nil {
		return types.Uint(unsigned)
	}
	fraction, err := strconv.ParseFloat(text, 64)
	if err != nil || !strings.ContainsAny(text, ".eE") {
		return types.String(text)
	}
	return types.Double(fraction)
}

// object is a map whose keys come in order. Those of CEL's own maps come at random.
type object[V any] struct {
	traits.Mapper
	fields map[string]V
}

func newObject[V any](fields map[string]V) traits.Mapper {
	return &object[V]{Mapper: types.NewMap(adapter{}, fields), fields: fields}
}

func (o *object[V]) Iterator() traits.Iterator {
	return types.NewStringList(adapter{}, slices.Sorted(maps.Keys(o.fields))).Iterator()
}

// anyCase is a map with keys in lower case, which finds them however they are written.
type anyCase struct{ traits.Mapper }

func (m anyCase) Find(key ref.Val) (ref.Val, bool) { return m.Mapper.Find(lower(key)) }
func (m anyCase) Get(key ref.Val) ref.Val          { return m.Mapper.Get(lower(key)) }
func (m anyCase) Contains(key ref.Val) ref.Val     { return m.Mapper.Contains(lower(key)) }

func lower(key ref.Val) ref.Val {
	text, isText := key.(types.String)
	if !isText {
		return key
	}
	return types.String(strings.ToLower(string(text)))
}
