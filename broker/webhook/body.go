package webhook

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"
)

// MaxAnswerBytes is how much of an answer's body is read. A longer one costs its connection.
const MaxAnswerBytes = 1 << 20

// maxBatchAnswerBytes takes its place for a batch whose answer has items.
const maxBatchAnswerBytes = 16 << 20

const (
	// briefly is the wait for bytes that may never come, or that decide nothing.
	briefly = 50 * time.Millisecond
	// aWhile is the wait for bytes that would decide something, in a body with no stated end.
	aWhile = time.Second
	// untilTimeout leaves the wait to the timeout of the send.
	untilTimeout = time.Duration(1<<63 - 1)
)

// interest says which bodies can change what an answer means.
type interest int

const (
	inNoBody interest = iota
	inJSON
	inAnyBody
	// inWholeBody also wants what follows a JSON value, such as more lines of JSON.
	inWholeBody
)

// answerBody is what could be read of an answer's body.
type answerBody struct {
	// data has no byte order mark.
	data []byte
	// tooLong means that data is only the start of a body that was too large to read, or that had no end in time.
	tooLong bool
	// broken means that a body of interest was promised or begun, and did not come whole.
	broken bool
}

// start returns a copy, so that a message that waits for a retry does not keep the whole body alive.
func (b answerBody) start(n int) []byte { return bytes.Clone(b.data[:min(n, len(b.data))]) }

var byteOrderMark = []byte("\ufeff")

// readBody waits for a body only as long as it is worth it: some servers state no length and never close the
// connection, so the end of the body never comes. abort must make a read of the body fail.
func readBody(answer *http.Response, wanted interest, most int, abort func()) answerBody {
	if answer.ContentLength == 0 {
		return answerBody{}
	}
	hasEnd := answer.ContentLength > 0 || len(answer.TransferEncoding) > 0 || answer.ProtoMajor > 1
	patience := firstBytePatience(answer, wanted, hasEnd)
	timer := time.AfterFunc(patience, abort)
	defer timer.Stop()
	r := &recorder{from: decompressed(answer), most: most}

	first := r.firstByte()
	if first == 0 {
		return r.result(r.failed() && patience == untilTimeout)
	}
	if wanted != inNoBody && (first == '{' || first == '[') {
		timer.Reset(untilTimeout)
		// The decoder stops at the end of the value, or where the text turns out not to be JSON.
		err := json.NewDecoder(io.MultiReader(bytes.NewReader(r.text()), r)).Decode(new(json.RawMessage))
		switch {
		case err != nil && r.failed():
			return r.result(true)
		case err == nil && !hasEnd && (wanted != inWholeBody || isOneValue(answer)):
			return r.result(false)
		case err == nil && wanted != inWholeBody:
			wanted = inNoBody // What is left is read only to use the connection again.
		}
	}
	if wanted == inWholeBody || wanted == inAnyBody && hasEnd {
		timer.Reset(untilTimeout)
	} else {
		timer.Reset(briefly)
	}
	_, _ = io.Copy(io.Discard, r) // The recorder keeps the error.
	body := r.result(r.failed() && wanted >= inAnyBody && hasEnd)
	body.tooLong = body.tooLong || r.failed() && wanted == inWholeBody
	return body
}

// isOneValue tells JSON from lines of JSON, and from other streams.
func isOneValue(answer *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(answer.Header.Get("Content-Type"))
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}

func firstBytePatience(answer *http.Response, wanted interest, hasEnd bool) time.Duration {
	contentType := strings.ToLower(answer.Header.Get("Content-Type"))
	announced := answer.ContentLength > 0 || wanted >= inAnyBody || strings.Contains(contentType, "json")
	switch {
	case wanted == inNoBody:
		return briefly
	case announced && hasEnd, wanted == inWholeBody:
		return untilTimeout
	case announced || hasEnd && !strings.Contains(contentType, "event-stream"):
		return aWhile
	default:
		return briefly
	}
}

// decompressed undoes gzip, which comes if the target's own headers ask for it.
func decompressed(answer *http.Response) io.Reader {
	if !strings.EqualFold(answer.Header.Get("Content-Encoding"), "gzip") {
		return answer.Body
	}
	plain, err := gzip.NewReader(answer.Body)
	if err != nil {
		return http.NoBody
	}
	return plain
}

// recorder keeps what is read through it. It ends a byte after the most, which shows that there was more.
type recorder struct {
	from io.Reader
	most int
	data []byte
	err  error
}

func (r *recorder) Read(p []byte) (int, error) {
	room := r.most + 1 - len(r.data)
	if r.err != nil || room == 0 {
		return 0, io.EOF
	}
	var n int
	n, r.err = r.from.Read(p[:min(room, len(p))])
	r.data = append(r.data, p[:n]...)
	return n, r.err
}

// firstByte reads until it has a byte that is not white space. It returns 0 if there is none.
func (r *recorder) firstByte() byte {
	buffer := make([]byte, 512)
	for skipped := 0; ; {
		_, err := r.Read(buffer)
		if !bytes.HasPrefix(byteOrderMark, r.data) {
			text := r.text()
			rest := bytes.TrimLeft(text[skipped:], " \t\r\n")
			if len(rest) > 0 {
				return rest[0]
			}
			skipped = len(text)
		}
		if err != nil {
			return 0
		}
	}
}

func (r *recorder) text() []byte { return bytes.TrimPrefix(r.data, byteOrderMark) }

func (r *recorder) failed() bool { return r.err != nil && !errors.Is(r.err, io.EOF) }

func (r *recorder) result(broken bool) answerBody {
	text := r.text()
	return answerBody{data: text[:min(len(text), r.most)], tooLong: len(r.data) > r.most, broken: broken}
}
