package egress

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"syscall"
)

var (
	// placeholder matches what an API's reference writes for a value, and not JSON in a query.
	placeholder = regexp.MustCompile(`\{\{?\s*[\pL_][\pL\pN_. -]*\}`)
	// unsendable matches what may not stand in a request line. Go escapes it in a path, but sends a query as it is.
	unsendable = regexp.MustCompile(`[ "<>[:^ascii:]]`)
)

// ParseURL accepts the URLs that a worker may be given. Its error does not repeat the text.
func ParseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	switch {
	case placeholder.MatchString(text):
		return nil, errors.New("the URL has a placeholder, such as {id}, but it is the same for every request: " +
			"write the value itself, or give a target a path such as /contacts/{body.id}; to send a brace, write %7B or %7D")
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return nil, errors.New("write a URL that begins with http:// or https://")
	case parsed.User != nil:
		return nil, errors.New("write the URL with no user or password: give those as a secret Authorization header")
	default:
		parsed.RawQuery = unsendable.ReplaceAllStringFunc(parsed.RawQuery, url.PathEscape)
		return parsed, nil
	}
}

// Address returns the host and the port of a URL that ParseURL has accepted.
func Address(u *url.URL) string {
	usualPort := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usualPort))
}

// Unreachable describes why a request got no answer. It never passes on the text of Go's errors, which can have the
// endpoint's host name, or bytes that the server sent.
func Unreachable(err error) error {
	for _, refusal := range []error{ErrNotListed, ErrNotNamed, ErrLinkLocal} {
		if errors.Is(err, refusal) {
			return fmt.Errorf("cannot reach the endpoint: %w", refusal)
		}
	}
	return errors.New("cannot reach the endpoint: " + describeCause(err))
}

func describeCause(err error) string {
	netError, isNetError := errors.AsType[net.Error](err)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	opError, isOpError := errors.AsType[*net.OpError](err)
	switch {
	case is[*net.DNSError](err):
		return "its host name does not resolve"
	case isNetError && netError.Timeout():
		return "there was no answer within the timeout"
	case is[x509.UnknownAuthorityError](err):
		return "its certificate is signed by an unknown authority: give tls a ca_ref"
	case is[x509.HostnameError](err):
		return "its certificate is for another host name"
	case is[*tls.CertificateVerificationError](err):
		return "its certificate has expired or is not valid"
	case is[tls.RecordHeaderError](err) || errors.Is(err, http.ErrSchemeMismatch):
		return "it does not speak TLS: write http:// in the URL"
	case isOpError && opError.Op == "remote error":
		return "it refuses the connection with " + opError.Err.Error() // This is the fixed name of a TLS alert.
	case isErrno:
		return errno.Error()
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return "it closed the connection before it answered"
	default:
		return "the connection broke, or the answer was not HTTP"
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// strayBytes begins what Go logs when a server sends more than its answer, such as a body after a 204. The bytes follow.
var strayBytes = []byte("Unsolicited response received on idle HTTP channel")

var logOutput sync.Mutex

// KeepAnswersOutOfLog has the standard logger drop the line in which net/http quotes a server's bytes, which may repeat
// a message. A Transport has no logger of its own to set. All other lines pass unchanged.
func KeepAnswersOutOfLog() {
	logOutput.Lock()
	defer logOutput.Unlock()
	current := log.Writer()
	if _, filtered := current.(answerFilter); !filtered {
		log.SetOutput(answerFilter{current})
	}
}

type answerFilter struct{ io.Writer }

func (f answerFilter) Write(line []byte) (int, error) {
	if bytes.Contains(line, strayBytes) {
		return len(line), nil
	}
	return f.Writer.Write(line)
}
