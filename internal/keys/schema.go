package keys

import (
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema returns the file's JSON Schema, in draft 7, which all editors know. It checks names and forms only. Ranges, and
// rules that involve several keys, are left to the reader.
func (f File) Schema() *jsonschema.Schema {
	schema := f.Keys.schema()
	schema.Schema = "http://json-schema.org/draft-07/schema#"
	schema.Title = "BufferBridge: " + f.Title
	return schema
}

func (s Set) schema() *jsonschema.Schema {
	object := &jsonschema.Schema{
		Type:                 "object",
		Properties:           make(map[string]*jsonschema.Schema),
		PatternProperties:    map[string]*jsonschema.Schema{"^x-": {}},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, key := range s.listed() {
		object.Properties[key.name] = key.shape.schema()
		object.Properties[key.name].Description = key.description()
		object.PropertyOrder = append(object.PropertyOrder, key.name)
		if key.required {
			object.Required = append(object.Required, key.name)
		}
	}
	return object
}

func (k Key) description() string {
	text := k.about
	if k.shape.form == formSecret {
		text += " Write env:BUFFERBRIDGE_NAME, or file:NAME in the workers' --secrets-dir."
	}
	if k.shape.byDefault != "" && !k.required {
		text += " The default is " + k.shape.byDefault + "."
	}
	return strings.TrimSpace(strings.ReplaceAll(text, "`", ""))
}

// hasVariable matches a value that cannot be checked until its variables are replaced.
const hasVariable = `\$\{`

func (s shape) schema() *jsonschema.Schema {
	switch s.form {
	case formText:
		return &jsonschema.Schema{Types: []string{"string", "number"}} // YAML takes some names for numbers.
	case formTexts:
		return &jsonschema.Schema{Types: []string{"array", "string", "number"}, Items: Text.shape.schema()}
	case formNumber:
		return &jsonschema.Schema{Types: []string{"number", "string"}, Pattern: `^[-+.\d_eE]+$|` + hasVariable}
	case formBool:
		return &jsonschema.Schema{Types: []string{"boolean", "string"}, Pattern: `^(true|false|yes|no|on|off)$|` + hasVariable}
	case formChoice:
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{oneOf(s.options...), {Type: "string", Pattern: hasVariable}}}
	case formSecret:
		return &jsonschema.Schema{Type: "string", Pattern: LooksLikeRef.String()}
	case formList:
		return &jsonschema.Schema{Type: "array", Items: s.item.schema()}
	case formMap:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: s.item.schema()}
	case formBlock:
		return s.blockSchema()
	default:
		return new(jsonschema.Schema)
	}
}

func (s shape) blockSchema() *jsonschema.Schema {
	if s.options == nil {
		block := s.variants()[0].keys.schema()
		if s.orScalar {
			block.Type = ""
			block.Types = []string{"object", "string", "boolean"}
		}
		return block
	}
	hasType := func(value *jsonschema.Schema) *jsonschema.Schema {
		return &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{"type": value}, Required: []string{"type"}}
	}
	block := hasType(Choice(s.options...).shape.schema())
	for _, v := range s.variants() {
		block.AllOf = append(block.AllOf, &jsonschema.Schema{If: hasType(oneOf(v.name)), Then: v.keys.schema()})
	}
	return block
}

func oneOf(options ...string) *jsonschema.Schema {
	named := new(jsonschema.Schema)
	for _, option := range options {
		named.Enum = append(named.Enum, option)
	}
	return named
}
