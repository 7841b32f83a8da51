package expr

import (
	"errors"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// Input is what expressions read. It decodes each part when one first needs it, so it is not safe for concurrent use.
type Input struct {
	Message  Message
	Response Response

	values map[string]ref.Val
}

// Message is a message as expressions see it.
type Message struct {
	ID, Tag, Group string
	Keys           []string
	Timestamp      time.Time
	Body           []byte
	Properties     iter.Seq2[string, []byte]
}

// Response is a target's answer.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
	// Partial means that Body is not the whole body. An expression that needs the body then fails.
	Partial bool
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
	{"body", cel.DynType, func(in *Input) ref.Val { return decode(in.Message.Body) }},
	{"property", textMap, properties},
	{"message.id", cel.StringType, func(in *Input) ref.Val { return types.String(in.Message.ID) }},
	{"message.tag", cel.StringType, func(in *Input) ref.Val { return types.String(in.Message.Tag) }},
	{"message.key", cel.StringType, firstKey},
	{"message.keys", cel.ListType(cel.StringType), func(in *Input) ref.Val { return types.NewStringList(adapter{}, in.Message.Keys) }},
	{"message.group", cel.StringType, func(in *Input) ref.Val { return types.String(in.Message.Group) }},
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
	for name, value := range in.Message.Properties {
		if _, repeated := values[name]; !repeated {
			values[name] = string(value)
		}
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
	return decode(in.Response.Body)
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
