package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/bufferbridge/bufferbridge/internal/expr"
)

// Template says how a message fills in its request. Each value is an expression. The sink does all the encoding, so a
// message's text stays text. With the zero value, a message is only the body.
type Template struct {
	// Path follows that of the URL. It has expressions in braces.
	Path         string            `json:"path,omitempty"`
	Query        map[string]string `json:"query,omitempty"`
	HeaderValues map[string]string `json:"header_values,omitempty"`
	// At most one of Form and JSON is set. In JSON, each string is an expression.
	Form map[string]string `json:"form,omitempty"`
	JSON json.RawMessage   `json:"json,omitempty"`
}

const (
	// maxLineBytes is for the path with the query, and for a header's value. Many servers allow no more.
	maxLineBytes = 8000
	// maxBodyBytes is for a body that a template makes.
	maxBodyBytes = 32 << 20
)

// slot is an expression, and where the config has it.
type slot struct {
	place string
	value *expr.Value
}

func compileSlot(place, text string) (slot, error) {
	value, err := expr.CompileValue(text, expr.OfMessage)
	if err != nil {
		return slot{}, fmt.Errorf("%s: %w", place, err)
	}
	return slot{place: place, value: value}, nil
}

func (s slot) fault(err error) error { return fmt.Errorf("cannot fill in %s: %w", s.place, err) }

// param is a name with the expression for its values.
type param struct {
	name string
	slot
}

// params are sorted by name.
type params []param

func compileParams(key string, texts map[string]string) (compiled params, _ error) {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		s, err := compileSlot(key+"."+name, texts[name])
		if err != nil {
			return nil, err
		}
		compiled = append(compiled, param{name, s})
	}
	return compiled, nil
}

// encode returns the fields as a query or a form has them. A list repeats its name.
func (p params) encode(in *expr.Input) (string, error) {
	var pairs []string
	for _, each := range p {
		texts, err := each.value.Texts(in)
		if err != nil {
			return "", each.fault(err)
		}
		for _, text := range texts {
			pairs = append(pairs, escape(each.name)+"="+escape(text))
		}
	}
	return strings.Join(pairs, "&"), nil
}

// headerLines returns the fields as "Name:value".
func (p params) headerLines(in *expr.Input) (lines []string, _ error) {
	for _, each := range p {
		texts, err := each.value.Texts(in)
		text := strings.Join(texts, ", ")
		switch {
		case err != nil:
			return nil, each.fault(err)
		case !httpguts.ValidHeaderFieldValue(text):
			return nil, each.fault(errors.New("its value has a line break or another control character"))
		case len(text) > maxLineBytes:
			return nil, each.fault(fmt.Errorf("its value has over %d bytes", maxLineBytes))
		case len(texts) > 0:
			lines = append(lines, each.name+":"+text)
		}
	}
	return lines, nil
}

// pathTemplate has one more literal than slots, and they alternate. The literals are encoded.
type pathTemplate struct {
	literals []string
	slots    []slot
}

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

func compilePath(text string) (p pathTemplate, _ error) {
	if text != "" && !strings.HasPrefix(text, "/") {
		return p, errors.New("begin it with a slash, as in /contacts/{body.id}")
	}
	for _, literal := range placeholder.Split(text, -1) {
		parsed, err := url.Parse("/." + literal)
		switch {
		case strings.ContainsAny(literal, "?#"):
			return p, errors.New("write the query under the key query")
		case strings.ContainsAny(literal, "{}") || strings.HasSuffix(literal, "$"):
			return p, errors.New("put each expression in one pair of braces, with no $, as in /contacts/{body.id}")
		case err != nil:
			return p, errors.New("write a percent sign as %25")
		}
		p.literals = append(p.literals, strings.TrimPrefix(parsed.EscapedPath(), "/."))
	}
	for _, braced := range placeholder.FindAllString(text, -1) {
		value, err := expr.CompileValue(strings.TrimSpace(braced[1:len(braced)-1]), expr.OfMessage)
		if err != nil {
			return p, fmt.Errorf("in %s: %w", braced, err)
		}
		p.slots = append(p.slots, slot{place: braced + " in the path", value: value})
	}
	return p, nil
}

func (p pathTemplate) render(in *expr.Input) (string, error) {
	path := p.literals[0]
	for i, s := range p.slots {
		texts, err := s.value.Texts(in)
		if err == nil {
			err = checkSegment(texts)
		}
		if err != nil {
			return "", s.fault(err)
		}
		path += escape(texts[0]) + p.literals[i+1]
	}
	return path, nil
}

// checkSegment refuses a value that could lead to another resource although it is encoded. Some servers decode a slash
// before they resolve the dots.
func checkSegment(texts []string) error {
	if len(texts) != 1 || strings.Trim(texts[0], ` /\`) == "" {
		return errors.New("it needs one value that is not empty")
	}
	if strings.ContainsFunc(texts[0], unicode.IsControl) {
		return errors.New("its value has a line break or another control character")
	}
	for piece := range strings.FieldsFuncSeq(texts[0], func(r rune) bool { return r == '/' || r == '\\' || r == ';' }) {
		if piece == "." || piece == ".." {
			return errors.New("its value has . or .., which would lead elsewhere")
		}
	}
	return nil
}

// jsonTemplate is an object, a list or an expression.
type jsonTemplate struct {
	// brackets is "{}" or "[]", and empty for an expression.
	brackets string
	members  []jsonTemplate
	slot
	// label is the name and the colon before a member of an object.
	label string
}

func compileJSON(place string, written gjson.Result) (t jsonTemplate, err error) {
	if written.Type == gjson.String {
		t.slot, err = compileSlot(place, written.Str)
		return t, err
	}
	t.brackets = "[]"
	if written.IsObject() {
		t.brackets = "{}"
	}
	written.ForEach(func(name, value gjson.Result) bool {
		var member jsonTemplate
		member, err = compileJSON(place+"."+name.String(), value)
		if written.IsObject() {
			member.label = name.Raw + ":"
		}
		t.members = append(t.members, member)
		return err == nil
	})
	return t, err
}

// appendTo appends nothing, not even the label, for an optional value that is not there.
func (t jsonTemplate) appendTo(body []byte, in *expr.Input) (_ []byte, err error) {
	if t.brackets == "" {
		value, err := t.value.JSON(in)
		switch {
		case err != nil:
			return nil, t.fault(err)
		case len(body)+len(value) > maxBodyBytes:
			return nil, t.fault(fmt.Errorf("the body would have over %d bytes", maxBodyBytes))
		case value == "":
			return body, nil
		default:
			return append(append(body, t.label...), value...), nil
		}
	}
	body = append(append(body, t.label...), t.brackets[0])
	for _, member := range t.members {
		before := len(body)
		body, err = member.appendTo(body, in)
		if err != nil {
			return nil, err
		}
		if len(body) > before {
			body = append(body, ',')
		}
	}
	return append(bytes.TrimSuffix(body, []byte(",")), t.brackets[1]), nil
}
