package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/egress"
)

// unavailable matches broker.ErrUnavailable without adding to the text of its error.
type unavailable struct{ error }

func (u unavailable) Unwrap() []error { return []error{u.error, broker.ErrUnavailable} }

// connectionError describes why a request got no answer.
func connectionError(err error) error { return unavailable{egress.Unreachable(err)} }

// unanswered describes why a request that had a connection got no answer. That is no fault of the message, unless its
// headers are long: over HTTP/2, a server may announce a limit or hang up, where it would have answered 431.
func unanswered(err error, sent http.Header) error {
	switch {
	case !hasLongProperties(sent) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		return connectionError(err)
	case strings.Contains(err.Error(), "request header list larger than peer's advertised limit"):
		return fmt.Errorf("%w: the endpoint allows no headers of this length%s", broker.ErrRefused, propertiesAdvice(sent))
	default:
		return fmt.Errorf("%w%s", egress.Unreachable(err), propertiesAdvice(sent))
	}
}
