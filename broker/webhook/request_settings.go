package webhook

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/stored"
	"github.com/bufferbridge/bufferbridge/internal/expr"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// credentialRefs are Credentials as the config has them. Refs is indexed as their Secrets are, which keeps keys out of Temporal.
type credentialRefs struct {
	Field  string                `json:"field"`
	Header string                `json:"header"`
	Refs   map[string]secret.Ref `json:"refs"`
}

const (
	maxFields = 200
	// maxJSONValues and maxJSONDepth bound the key json, whose aliases could otherwise multiply it.
	maxJSONValues, maxJSONDepth = 1000, 32
)

var valueType = config.ValueType(expr.OfMessage)

// requestKeys come after the method and the other headers.
func (s *settings) requestKeys() keys.Set {
	return keys.Set{
		keys.Optional(&s.Path, "path", keys.One("text with `{CEL}`", readPath), "Follows the URL's own, such as `/contacts/{body.id}`."),
		keys.Optional(&s.Query, "query", fieldsType, "Added to the URL's own. A list repeats its name."),
		keys.Optional(&s.HeaderValues, "header_values", headersOf(valueType, s.readHeaderValue), "Headers whose values come from the message."),
		keys.Optional(&s.Form, "form", fieldsType, "The body, as a form."),
		keys.Optional(&s.JSON, "json", keys.Anything("CEL, or blocks and lists of it", readJSON), "The body, as JSON."),
		keys.Optional(&s.Credentials, "credentials", keys.Pointer(keys.BlockOf(s.credentialKeys)), "Picks a secret by a field of the message."),
		keys.Optional(&s.Batch, "batch", keys.Pointer(keys.BlockOf((*Batch).keys)), "Sends several messages in one request."),
		keys.Optional(&s.RateLimitHeaders, "rate_limit_headers", keys.BlockOf((*RateLimitHeaders).keys).OrJust("style"),
			"Sends no more than the endpoint says is left. A style alone will do."),
		keys.Check(s.checkRequest),
	}
}

func (s *settings) checkRequest(b *keys.Block) {
	switch {
	case s.Form != nil && s.JSON != nil:
		b.Get("form").Fail("a request has one body: keep form or json")
	case s.Method == http.MethodGet && (s.Form != nil || s.JSON != nil || s.Batch != nil):
		b.Get("method").Fail("a GET has no body: use query in place of form, json or batch")
	case s.Form != nil && s.Batch != nil:
		b.Get("form").Fail("the items of a batch are JSON: use json")
	case s.Credentials != nil && s.RateLimitHeaders != RateLimitHeaders{}:
		b.Get("rate_limit_headers").Fail("with credentials, what one account has left would hold up all the others: remove this key")
	}
}

func readPath(v keys.Value) string {
	text := strings.TrimSpace(v.Verbatim())
	if _, err := compilePath(text); err != nil {
		v.Fail("%v", err)
	}
	return text
}

var fieldsType = keys.Map(maxFields, "fields", valueType, func(name string, v keys.Value) (string, string) { return name, readValue(v) })

func readValue(v keys.Value) string {
	if v.Absent() {
		v.Fail("has no value: write an expression, such as body.id")
	}
	return valueType.Read(v)
}

func (s *settings) readHeaderValue(name string, v keys.Value) string {
	if name == "Host" || name == "Cookie" || strings.HasSuffix(name, "Authorization") {
		v.Fail("a message may not choose this header: use headers, header_refs or credentials")
	}
	s.refuseSecondSource(name, v)
	return valueType.Read(v)
}

// refuseSecondSource reports a header that an earlier key sets.
func (s *settings) refuseSecondSource(name string, v keys.Value) {
	switch {
	case s.Headers[name] != "":
		v.Fail("is in headers too: keep one of the two")
	case s.HeaderRefs[name] != "":
		v.Fail("is in header_refs too: keep one of the two")
	case s.HeaderValues[name] != "":
		v.Fail("is in header_values too: keep one of the two")
	case name == "Authorization" && s.OAuth2 != nil:
		v.Fail("oauth2 sets this header: keep one of the two")
	}
}

func readJSON(v keys.Value) json.RawMessage {
	left := maxJSONValues
	encoded := encodeTemplate(v, maxJSONDepth, &left)
	if left < 0 {
		v.Fail("has more than %d values, or more than %d levels", maxJSONValues, maxJSONDepth)
	}
	return encoded
}

// encodeTemplate keeps the order of the keys. It makes left negative if there is too much.
func encodeTemplate(v keys.Value, depth int, left *int) (encoded json.RawMessage) {
	*left--
	if depth == 0 {
		*left = -1
	}
	// Encoding cannot fail, because all of it was read from text.
	switch {
	case *left < 0:
		return json.RawMessage("null")
	case v.IsBlock():
		object := stored.Object{}
		if block := v.Block(); block != nil {
			for name, member := range block.All() {
				object = append(object, stored.Member{Key: name, Value: encodeTemplate(member, depth-1, left)})
			}
		}
		encoded, _ = object.MarshalJSON()
	case v.IsList():
		items := []json.RawMessage{}
		for _, item := range v.List(maxJSONValues) {
			items = append(items, encodeTemplate(item, depth-1, left))
		}
		encoded, _ = json.Marshal(items)
	case v.Absent() && v.Node().Value != "":
		return json.RawMessage(`"null"`)
	default:
		encoded, _ = json.Marshal(readValue(v))
	}
	return encoded
}

func (s *settings) credentialKeys(c *credentialRefs) keys.Set {
	refs := keys.Map(keys.MaxKeys, "entries", keys.Secret, func(name string, v keys.Value) (string, secret.Ref) {
		if name == "" || v.Absent() || strings.ContainsFunc(name, unicode.IsControl) {
			v.Fail("write a value of the field and a reference, such as acme: file:acme-token")
		}
		return config.KeyDigest(name), keys.Secret.Read(v)
	})
	return keys.Set{
		keys.Required(&c.Field, "field", config.FieldType, "body.tenant", "Where a message names its entry."),
		keys.Optional(&c.Header, "header", headerName.Or("Authorization"), "It gets the secret as its whole value, such as `Bearer abc`."),
		keys.Required(&c.Refs, "refs", refs, "{acme: file:acme-token}", "A secret for each value of the field."),
		keys.Check(func(b *keys.Block) {
			s.refuseSecondSource(c.Header, b.Get("header"))
			if len(c.Refs) == 0 && !b.HasErrors() {
				b.Get("refs").Fail("is empty, so every message would be a dead letter: add an entry")
			}
		}),
	}
}

var headerName = keys.One("a header's name", func(v keys.Value) string {
	name := v.Text()
	if err := CheckHeader(name); err != nil {
		v.Fail("%v", err)
	}
	return http.CanonicalHeaderKey(name)
})

func (b *Batch) keys() keys.Set {
	return keys.Set{
		keys.Optional(&b.MaxMessages, "max_messages", keys.Integer(2, 2000).Or(100), "The most in one request."),
		keys.Optional(&b.MaxBytes, "max_bytes", keys.Size(1<<10, 16<<20).Or(1<<20), "The most of their bodies. A larger message goes alone."),
		keys.Optional(&b.MaxWait, "max_wait", keys.Length(0, time.Minute).Or(keys.Duration(50*time.Millisecond)), "How long a message waits for others."),
		keys.Optional(&b.Format, "format", keys.Choice(JSONArray, JSONLines), "The form of the body."),
		keys.Optional(&b.WrapIn, "wrap_in", keys.Text, "Makes the array a field of this name, in an object."),
		keys.Optional(&b.Items, "items", config.ValueType(expr.OfAnswer), "The list in the answer that has a result for each message, in order."),
		keys.Check(func(block *keys.Block) {
			if b.WrapIn != "" && b.Format == JSONLines {
				block.Get("wrap_in").Fail("JSON lines are no array: remove this key")
			}
		}),
	}
}

func (h *RateLimitHeaders) keys() keys.Set {
	return keys.Set{
		keys.Optional(&h.Style, "style", keys.Choice(slices.Sorted(maps.Keys(headerStyles))...).WithoutDefault(), "Whose headers it has."),
		keys.Optional(&h.Remaining, "remaining", headerName, "In place of a style: the header with how many requests are left."),
		keys.Optional(&h.Reset, "reset", headerName, "The header with when there are more, in any form that `Retry-After` can have."),
		keys.Check(func(b *keys.Block) {
			named := h.Remaining != "" && h.Reset != ""
			if b.Get("style").Absent() != named || !named && h.Remaining+h.Reset != "" {
				b.Fail("give a style, such as ietf; or both of remaining and reset")
			}
		}),
	}
}
