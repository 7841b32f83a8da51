// Package field reads the name of a message's field, such as body.user.id. Package lookup finds its value.
package field

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Field says where to look for one value: in a property, then in the body, then in the tag or the first key. A place
// whose name is empty is skipped.
type Field struct {
	Name string

	Property string
	Path     string // in a JSON body, in gjson's syntax
	Part     string // of the message: "tag" or "key"
}

const longestName = 200

// Parse reads a field's name:
//
//	NAME            the property, or else the body's top-level field;
//	                "tag" and "key" then fall back to the message's tag and first key
//	property.NAME   only the property
//	body.A.B.0      only that path into the body
//	message.tag     only the tag
//	message.key     only the first key
func Parse(name string) (Field, error) {
	f := Field{Name: name}
	place, rest, dotted := strings.Cut(name, ".")
	steps := strings.Split(rest, ".")
	switch {
	case name == "" || len(name) > longestName || strings.Contains(name, "="):
		return f, errors.New("write a field's name in at most 200 bytes, with no =")
	case strings.HasPrefix(name, "$."):
		return f, errors.New("write a path into the body as body.user.id, or body.items.0.sku")
	case dotted && place == "property" && rest != "":
		f.Property = rest
	case dotted && place == "body" && !slices.Contains(steps, "") && !strings.ContainsAny(rest, "[]"):
		for i, step := range steps {
			steps[i] = gjson.Escape(step)
		}
		f.Path = strings.Join(steps, ".")
	case dotted && place == "message" && (rest == "tag" || rest == "key"):
		f.Part = rest
	case dotted && (place == "property" || place == "body" || place == "message"):
		return f, errors.New("write property.NAME, message.tag, message.key, or a path such as body.items.0.sku")
	default:
		f.Property = name
		f.Path = gjson.Escape(name)
		f.Part = name
	}
	return f, nil
}
