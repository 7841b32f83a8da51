package expr

import (
	"errors"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
)

// Input is what expressions read. It decodes each part when one first needs it, so it is not safe for concurrent use.
type Input struct {
	Message  broker.Message
	Response broker.Response

	values map[string]ref.Val
	// bodies has the JSON of the message's body, and that of the answer's.
	bodies [2]checkedBody
}

type checkedBody struct {
	checked, isJSON bool
	text            string
}

// jsonOf returns the message's body or the answer's, if it is whole and is JSON.
func (in *Input) jsonOf(ofResponse bool) (text string, isJSON bool) {
	body, data := &in.bodies[0], in.Message.Body
	if ofResponse {
		body, data = &in.bodies[1], in.Response.Body
	}
	if !body.checked {
		data, isJSON = lookup.JSON(data)
		isCut := ofResponse && in.Response.Partial
		*body = checkedBody{checked: true, isJSON: isJSON && !isCut, text: string(data)}
	}
	return body.text, body.isJSON
}

var errBodyMissing = errors.New("the answer's body is too long, or did not come whole")

const responseBody = "response.body"

// variable has a name with a dot where users see a field. A misspelt field is then found when the config is read.
type variable struct {
	name  string
	kind  *cel.Type
	value func(*Input) ref.Val
}

var textMap = cel.MapType(cel.StringType, cel.StringType)

var variables = []variable{
	{"body", cel.DynType, func(in *Input) ref.Val { return decode(in.jsonOf(false)) }},
	{"property", textMap, properties},
	{"message.id", cel.StringType, func(in *Input) ref.Val { return types.String(in.Message.SourceID()) }},
	{"message.dedup_id", cel.StringType, func(in *Input) ref.Val { return types.String(in.Message.DedupID()) }},
	{"message.tag", cel.StringType, func(in *Input) ref.Val { return types.String(in.Message.Tag) }},
	{"message.key", cel.StringType, firstKey},
	{"message.keys", cel.ListType(cel.StringType), func(in *Input) ref.Val { return types.NewStringList(adapter{}, in.Message.Keys) }},
	{"message.group", cel.StringType, func(in *Input) ref.Val { return types.String(in.Message.OrderKey) }},
	{"message.timestamp", cel.TimestampType, func(in *Input) ref.Val { return types.Timestamp{Time: in.Message.Timestamp.UTC()} }},
	{"response.status", cel.IntType, func(in *Input) ref.Val { return types.Int(in.Response.Status) }},
	{"response.headers", textMap, responseHeaders},
	{responseBody, cel.DynType, decodeResponse},
}

func variableNames() string {
	names := make([]string, len(variables))
	for i, v := range variables {
		names[i] = v.name
	}
	return strings.Join(names, ", ")
}

// properties has the first value of a name that is repeated, as a field does.
func properties(in *Input) ref.Val {
	values := make(map[string]string)
	for _, h := range slices.Backward(in.Message.Headers) {
		values[h.Name] = string(h.Value)
	}
	return newObject(values)
}

func firstKey(in *Input) ref.Val {
	if len(in.Message.Keys) == 0 {
		return types.String("")
	}
	return types.String(in.Message.Keys[0])
}

func responseHeaders(in *Input) ref.Val {
	values := make(map[string]string, len(in.Response.Header))
	for name, lines := range in.Response.Header {
		values[strings.ToLower(name)] = strings.Join(lines, ", ")
	}
	return anyCase{newObject(values)}
}

func decodeResponse(in *Input) ref.Val {
	if in.Response.Partial {
		return types.WrapErr(errBodyMissing)
	}
	return decode(in.jsonOf(true))
}

// activation gives CEL the variables of an Input.
type activation struct{ *Input }

func (a activation) ResolveName(name string) (any, bool) {
	value, known := a.values[name]
	if known {
		return value, true
	}
	i := slices.IndexFunc(variables, func(v variable) bool { return v.name == name })
	if i < 0 {
		return nil, false
	}
	if a.values == nil {
		a.values = make(map[string]ref.Val)
	}
	a.values[name] = variables[i].value(a.Input)
	return a.values[name], true
}

func (activation) Parent() interpreter.Activation { return nil }
