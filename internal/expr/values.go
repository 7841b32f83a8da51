package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// decode gives a body's JSON, or its text if it is not JSON.
func decode(body string, isJSON bool) ref.Val {
	if !isJSON {
		return types.String(body)
	}
	decoder := json.NewDecoder(strings.NewReader(body))
	decoder.UseNumber()
	var value any
	_ = decoder.Decode(&value) // It has been checked.
	return adapter{}.NativeToValue(value)
}

// encode writes a value as JSON, with the keys of each object in order. CEL's own conversion would put a large integer
// in quotes.
func encode(value ref.Val) (json.RawMessage, error) {
	switch value := value.(type) {
	case *types.Optional:
		if value.HasValue() {
			return encode(value.GetValue())
		}
	case types.Null:
		return json.RawMessage("null"), nil
	case types.String:
		if !utf8.ValidString(string(value)) {
			return nil, errors.New("it gives bytes that are not UTF-8: use base64.encode")
		}
		return json.Marshal(value.Value())
	case types.Int, types.Uint, types.Double, types.Bool, types.Timestamp:
		return json.Marshal(value.Value())
	case traits.Mapper:
		return encodeObject(value)
	case traits.Lister:
		return encodeList(value)
	}
	return nil, fmt.Errorf("it gives a value of type %s, which JSON does not have", value.Type().TypeName())
}

func encodeObject(object traits.Mapper) (_ json.RawMessage, err error) {
	fields := make(map[string]json.RawMessage)
	for keys := object.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		fields[fmt.Sprint(key.Value())], err = encode(object.Get(key))
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(fields)
}

func encodeList(list traits.Lister) (json.RawMessage, error) {
	encoded := []json.RawMessage{}
	for items := list.Iterator(); items.HasNext() == types.True; {
		item, err := encode(items.Next())
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, item)
	}
	return json.Marshal(encoded)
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
