package ingress

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
)

const mostInBatch = 1000

// item is one message of a batch. Its fields have the names that `tail --json` gives them.
type item struct {
	// Body is a string that has the body, or any other JSON that is the body.
	Body           json.RawMessage   `json:"body"`
	BodyBase64     []byte            `json:"body_base64"`
	ContentType    string            `json:"content_type"`
	Tag            string            `json:"tag"`
	Keys           []string          `json:"keys"`
	Group          string            `json:"message_group"`
	Properties     map[string]string `json:"properties"`
	IdempotencyKey *string           `json:"idempotency_key"`
	Delay          string            `json:"delay"`
	NotBefore      string            `json:"not_before"`
}

const itemHint = `write each as {"body": ...}, with any of content_type, message_group, keys, tag, properties, idempotency_key, delay and not_before`

// offersInBatch reads a JSON array of items, or one item on each line.
func offersInBatch(header http.Header, body []byte) ([]driver.Offer, error) {
	for name := range header {
		if strings.HasPrefix(name, ownPrefix) {
			return nil, refuse(codeMalformed, "a batch takes no header %s: give each message its own field", name)
		}
	}
	key, err := keyInRequest(header)
	if err != nil {
		return nil, err
	}
	items, err := readItems(bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))))
	if err != nil {
		return nil, err
	}
	offers := make([]driver.Offer, len(items))
	for i, item := range items {
		offers[i], err = item.offer(keyAt(key, i))
		if err != nil {
			return nil, err.about(i, len(items))
		}
	}
	return offers, nil
}

func readItems(text []byte) (items []item, _ *problem) {
	if !utf8.Valid(text) { // The decoder would silently replace those bytes.
		return nil, refuse(codeMalformed, "a batch must be UTF-8: put other bytes in body_base64")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	isArray := bytes.HasPrefix(text, []byte("["))
	if isArray {
		_, _ = decoder.Token() // It is that bracket.
	}
	for decoder.More() {
		if len(items) == mostInBatch {
			return nil, refuse(codeTooLarge, "a batch can have %d messages", mostInBatch)
		}
		var next item
		if err := decoder.Decode(&next); err != nil {
			return nil, refuse(codeMalformed, "message %d: %s; %s", len(items)+1, describeJSONError(err), itemHint)
		}
		items = append(items, next)
	}
	rest := string(bytes.TrimSpace(text[decoder.InputOffset():]))
	switch {
	case isArray && rest != "]" || !isArray && rest != "":
		return nil, refuse(codeMalformed, "write a batch as one JSON array, or as one JSON object on each line")
	case len(items) == 0:
		return nil, refuse(codeMalformed, "the batch has no message")
	default:
		return items, nil
	}
}

// describeJSONError leaves out the names of Go's types.
func describeJSONError(err error) string {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return cmp.Or(wrong.Field, "it") + " cannot be a JSON " + wrong.Value
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return "it ends early"
	}
	return strings.TrimPrefix(err.Error(), "json: ")
}

// offer uses the key that the request gives the item, unless that has its own.
func (i item) offer(key string) (driver.Offer, *problem) {
	p := posted{
		Message:     broker.Message{Body: i.BodyBase64, Tag: i.Tag, Keys: i.Keys, OrderKey: i.Group},
		contentType: i.ContentType, idempotencyKey: *cmp.Or(i.IdempotencyKey, &key), delay: i.Delay, notBefore: i.NotBefore,
	}
	var text string
	switch {
	case (i.Body == nil) == (i.BodyBase64 == nil):
		return driver.Offer{}, refuse(codeMalformed, "give one of body and body_base64")
	case i.IdempotencyKey != nil && (p.idempotencyKey == "" || len(p.idempotencyKey) > longestDedupKey):
		return driver.Offer{}, refuse(codeMalformed, "give an idempotency_key of 1 to %d bytes, or none", longestDedupKey)
	case i.Body == nil:
	case i.Body[0] == '"' && json.Unmarshal(i.Body, &text) == nil:
		p.Body = []byte(text)
	default:
		p.Body = i.Body
		p.contentType = cmp.Or(p.contentType, "application/json")
	}
	for _, name := range slices.Sorted(maps.Keys(i.Properties)) {
		p.Headers = append(p.Headers, broker.Header{Name: name, Value: []byte(i.Properties[name])})
	}
	return p.offer()
}
