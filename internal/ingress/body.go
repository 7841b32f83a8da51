package ingress

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// memory counts the bytes of the bodies that are being handled. Anyone can send a body that claims to be signed, so those
// are counted apart, and cannot crowd out the others.
type memory struct{ withToken, unverified atomic.Int64 }

// mostInMemory bounds each of the counts.
const mostInMemory = 96 << 20

func (e *exchange) readBody(limit int64, inMemory *atomic.Int64) ([]byte, error) {
	tooLarge := func() error {
		return refuse(codeTooLarge, "the body is larger than the limit of %s", keys.Bytes(limit))
	}
	if encoding := e.r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, refuse(codeEncoded, "send the body without a Content-Encoding")
	}
	if e.r.ContentLength > limit {
		return nil, tooLarge()
	}
	// The buffer grows with what arrives, so that a client cannot reserve memory with a header alone.
	body := bytes.NewBuffer(make([]byte, 0, min(max(e.r.ContentLength, 0), 32<<10)+bytes.MinRead))
	e.body = &countedReader{Reader: http.MaxBytesReader(e.w, e.r.Body, limit), inMemory: inMemory}
	_, err := body.ReadFrom(e.body)
	_, overLimit := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		return body.Bytes(), nil
	case overLimit:
		return nil, tooLarge()
	case errors.Is(err, errBusy):
		return nil, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(codeTooSlow, "the request did not arrive within %s", readTimeout)
	default:
		return nil, refuse(codeMalformed, "the body ended early")
	}
}

var errBusy = refuse(codeUnavailable, "the ingress is handling as many bytes as it can: try again")

// countedReader adds what it reads to the bytes in memory.
type countedReader struct {
	io.Reader
	inMemory *atomic.Int64
	read     int64
}

func (c *countedReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.read += int64(n)
	if c.inMemory.Add(int64(n)) > mostInMemory {
		return n, errBusy
	}
	return n, err
}

// release takes that off again. It may be called on nil.
func (c *countedReader) release() {
	if c != nil {
		c.inMemory.Add(-c.read)
	}
}
