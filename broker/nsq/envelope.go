package nsq

import (
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/bufferbridge/bufferbridge/broker"
)

// envelope is a message as JSON.
type envelope struct {
	Version   int       `json:"bufferbridge"`
	SourceID  text      `json:"source_id,omitempty"`
	Tag       text      `json:"tag,omitempty"`
	Keys      []text    `json:"keys,omitempty"`
	Group     text      `json:"message_group,omitempty"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	Headers   []header  `json:"headers,omitempty"`
	Body      text      `json:"body"`
}

type header struct {
	Name  text `json:"name"`
	Value text `json:"value"`
}

// text is a string if it is UTF-8, null if it is nil, and else {"base64": "…"}.
type text []byte

type binary struct {
	Base64 []byte `json:"base64"`
}

func (t text) MarshalJSON() ([]byte, error) {
	switch {
	case t == nil:
		return []byte("null"), nil
	case utf8.Valid(t):
		return json.Marshal(string(t))
	default:
		return json.Marshal(binary{t})
	}
}

func (t *text) UnmarshalJSON(encoded []byte) (err error) {
	var (
		plain string
		other binary
	)
	switch encoded[0] {
	case 'n':
	case '"':
		err = json.Unmarshal(encoded, &plain)
		*t = text(plain)
	default:
		if err = json.Unmarshal(encoded, &other); other.Base64 == nil {
			err = errNoEnvelope
		}
		*t = other.Base64
	}
	return err
}

func seal(m *broker.Message) []byte {
	e := envelope{Version: 1, Tag: text(m.Tag), Group: text(m.OrderKey), Timestamp: m.Timestamp, Body: m.Body}
	for _, key := range m.Keys {
		e.Keys = append(e.Keys, text(key))
	}
	for _, h := range m.Headers {
		if h.Name == broker.SourceIDHeader && len(e.SourceID) == 0 && len(h.Value) > 0 {
			e.SourceID = h.Value
		} else {
			e.Headers = append(e.Headers, header{text(h.Name), h.Value})
		}
	}
	if e.Timestamp = e.Timestamp.UTC(); e.Timestamp.Year() > 9999 { // JSON's times end there.
		e.Timestamp = time.Time{}
	}
	sealed, _ := json.Marshal(e) // Nothing else can fail to encode.
	return sealed
}

// errNoEnvelope does not say more, since the decoder's error may quote the body.
var errNoEnvelope = errors.New(`the body is not an envelope: JSON with "bufferbridge": 1, whose texts are strings or {"base64": …}`)

// unseal puts in place of a message's body all that this holds.
func unseal(m *broker.Message) error {
	var e envelope
	if json.Unmarshal(m.Body, &e) != nil || e.Version != 1 || !utf8.Valid(m.Body) {
		return errNoEnvelope
	}
	m.Body, m.Tag, m.OrderKey = e.Body, string(e.Tag), string(e.Group)
	if !e.Timestamp.IsZero() {
		m.Timestamp = e.Timestamp
	}
	for _, key := range e.Keys {
		m.Keys = append(m.Keys, string(key))
	}
	for _, h := range e.Headers {
		m.Headers = append(m.Headers, broker.Header{Name: string(h.Name), Value: h.Value})
	}
	if len(e.SourceID) > 0 {
		m.Headers = append(m.Headers, broker.Header{Name: broker.SourceIDHeader, Value: e.SourceID})
	}
	return nil
}
