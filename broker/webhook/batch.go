package webhook

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/expr"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
)

// Batch says how messages share a request.
type Batch struct {
	MaxMessages int           `json:"max_messages"`
	MaxBytes    keys.Bytes    `json:"max_bytes"`
	MaxWait     keys.Duration `json:"max_wait"`
	Format      BatchFormat   `json:"format"`
	// WrapIn, unless empty, makes the array a field of an object.
	WrapIn string `json:"wrap_in,omitempty"`
	// Items is an expression for the list that has a result for each message. Without it, the answer is for all of them.
	Items string `json:"items,omitempty"`
}

// BatchFormat is the form of a batch's body.
type BatchFormat string

// The formats.
const (
	JSONArray BatchFormat = "json_array"
	JSONLines BatchFormat = "json_lines"
)

func (b *Batch) contentType() string {
	if b.Format == JSONLines {
		return "application/x-ndjson"
	}
	return "application/json"
}

// asItem returns a body as one JSON value on one line. Anything else could add items to its batch, or break them.
func asItem(body []byte) ([]byte, error) {
	body, isJSON := lookup.JSON(body)
	if !isJSON {
		return nil, errors.New("its body is not JSON, so it cannot be an item of a batch")
	}
	if !bytes.ContainsAny(body, "\r\n") {
		return body, nil
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, body)
	return compact.Bytes(), err
}

func (b *Batch) join(drafts []broker.Draft) []byte {
	opening, separator, closing := "[", ",", "]"
	if b.Format == JSONLines {
		opening, separator, closing = "", "\n", "\n"
	} else if b.WrapIn != "" {
		name, _ := json.Marshal(b.WrapIn) // Any string can be encoded.
		opening, closing = "{"+string(name)+":[", "]}"
	}
	size := len(opening) + len(closing)
	for _, d := range drafts {
		size += len(d.Body) + len(separator)
	}
	body := append(make([]byte, 0, size), opening...)
	for i, d := range drafts {
		if i > 0 {
			body = append(body, separator...)
		}
		body = append(body, d.Body...)
	}
	return append(body, closing...)
}

// batchID is the same whenever the same messages are sent together. It looks like a dedup id.
func batchID(drafts []broker.Draft) string {
	if len(drafts) == 1 {
		return drafts[0].Message.DedupID()
	}
	hash := sha256.New()
	for _, d := range drafts {
		id, _ := d.Message.Header(broker.DedupIDHeader)
		hash.Write(id)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// judgeBatch returns the answer for each message, if the whole answer has those. Otherwise the error is for all of them.
func (s *Sink) judgeBatch(whole *exchange, messages int) (items []gjson.Result, _ error) {
	if s.items != nil && whole.status/100 == 2 {
		list, err := s.items.JSON(whole.input())
		items = gjson.Parse(list).Array()
		if err == nil && gjson.Parse(list).IsArray() && len(items) == messages {
			return items, nil
		}
		// The rules may know what such an answer means.
		if judged := s.judge(whole); judged != nil && !errors.Is(judged, broker.ErrUnconfirmed) {
			return nil, judged
		}
		if err != nil {
			return nil, whole.unconfirmed("batch.items fails, since " + err.Error())
		}
		return nil, whole.unconfirmed(fmt.Sprintf("batch.items gives no list of %d results", messages))
	}

	err := s.judge(whole)
	switch {
	case err != nil:
		return nil, err
	case whole.status/100 != 2 && messages > 1: // A 409 says that the target has one of them, and not which.
		return nil, fmt.Errorf("%w: %s", broker.ErrRefused, whole.answered())
	case !s.rules.success.given() && (whole.status == http.StatusMultiStatus || listsAFailure(whole.body.data)):
		return nil, whole.unconfirmed("it reports on single items: give the batch its items")
	default:
		return nil, nil
	}
}

// listsAFailure reports whether an answer has a list, at its top or in a field, with an item that has failed.
func listsAFailure(answer []byte) (found bool) {
	isFailure := func(item gjson.Result) bool {
		return statusOfItem(item, http.StatusOK)/100 != 2 || reportedFailure([]byte(item.Raw), nil) != ""
	}
	top := gjson.ParseBytes(answer)
	if top.IsArray() {
		return slices.ContainsFunc(top.Array(), isFailure)
	}
	top.ForEach(func(_, value gjson.Result) bool {
		found = value.IsArray() && slices.ContainsFunc(value.Array(), isFailure)
		return !found
	})
	return found
}

// forItem returns the exchange as if the item were the whole answer to its message.
func (e *exchange) forItem(item gjson.Result, d broker.Draft) *exchange {
	return &exchange{
		message: d.Message, sentBody: d.Body, isItem: true,
		status: statusOfItem(item, e.status), header: e.header, body: answerBody{data: []byte(item.Raw)},
	}
}

// statusOfItem returns the HTTP status that an item has, or else that of the request. Elasticsearch wraps each item in an
// object with one field.
func statusOfItem(item gjson.Result, ofRequest int) int {
	status, fields := 0, 0
	var last gjson.Result
	item.ForEach(func(name, value gjson.Result) bool {
		fields++
		last = value
		isStatus := name.Str == "status" || name.Str == "status_code" || name.Str == "statusCode"
		if isStatus && value.Int() >= 200 && value.Int() <= 599 {
			status = int(value.Int())
		}
		return status == 0
	})
	if status == 0 && fields == 1 && last.IsObject() && last.Get("status").Exists() {
		return statusOfItem(last, ofRequest)
	}
	return cmp.Or(status, ofRequest)
}

// judgeItem is like judge. Nothing but a rule can say what a bare number or text means.
func (s *Sink) judgeItem(e *exchange, item gjson.Result) error {
	err := s.judge(e)
	if err == nil && !s.rules.success.given() && !item.IsObject() && item.Type != gjson.True {
		return e.unconfirmed("it is neither an object nor true: give the target a response.success_if")
	}
	return err
}

func compileItems(b *Batch) (*expr.Value, error) {
	if b == nil || b.Items == "" {
		return nil, nil
	}
	return expr.CompileValue(b.Items, expr.OfAnswer)
}
