package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/expr"
)

// Statuses says what the endpoint's status codes mean, beyond 2xx. After a code that is in no list, the message is
// tried again.
type Statuses struct {
	// Confirm has the codes that confirm a message, such as the 409 with which some endpoints answer a key that they know.
	Confirm []int
	// Refuse has the codes with which the endpoint refuses one message for good. The message is dead-lettered. A 414 or a
	// 431 refuses it too, unless another list has that code.
	Refuse []int
	// Throttle has the codes with which the endpoint asks for fewer requests.
	Throttle []int
}

// DefaultStatuses returns new lists, which the caller may change.
func DefaultStatuses() *Statuses {
	return &Statuses{
		Refuse: []int{
			http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity,
		},
		Throttle: []int{http.StatusTooManyRequests, http.StatusServiceUnavailable},
	}
}

// exchange is one attempt at a request, with its answer.
type exchange struct {
	// message is empty for a batch.
	message  *broker.Message
	sent     http.Header
	sentBody []byte
	// isItem is set if the answer is one message's part of a batch's.
	isItem bool
	// hasOwnPath is set if the message has filled in the path.
	hasOwnPath bool
	status     int
	header     http.Header
	body       answerBody
}

// answered leaves out the server's own text for the status, which could repeat the request.
func (e *exchange) answered() string {
	text := strings.TrimSpace(fmt.Sprintf("the endpoint answers %d %s", e.status, http.StatusText(e.status)))
	if e.isItem {
		return text + " for this item"
	}
	return text
}

func (e *exchange) response() broker.Response {
	return broker.Response{Status: e.status, Header: e.header, Body: e.body.data, Partial: e.body.tooLong || e.body.broken}
}

func (e *exchange) input() *expr.Input {
	return &expr.Input{Message: *e.message, Response: e.response()}
}

// outcome turns an answer into the result of Request.
func (s *Sink) outcome(e *exchange, drafts []broker.Draft) broker.Exchange {
	var (
		items []gjson.Result
		err   error
	)
	switch {
	case e.body.broken && s.options.KeepAnswers && e.status/100 == 2:
		err = e.brokeOff()
	case s.options.Batch != nil:
		items, err = s.judgeBatch(e, len(drafts))
	default:
		err = s.judge(e)
	}
	remaining := s.options.RateLimitHeaders.read(e.header)
	err = s.withWait(err, e, remaining)
	result := broker.Exchange{Receipts: make([]broker.Receipt, len(drafts)), FailedWhole: err != nil, Remaining: remaining}
	for i := range drafts {
		own := e
		if items != nil {
			own = e.forItem(items[i], drafts[i])
			err = s.judgeItem(own, items[i])
		}
		result.Receipts[i].Response = new(own.response())
		if err != nil {
			result.Receipts[i].Err = &broker.AnswerError{Err: err, Body: own.body.start(broker.MaxAnswerBytes)}
		}
	}
	return result
}

// withWait turns a failure into a throttle, if the answer asks for a wait.
func (s *Sink) withWait(err error, e *exchange, remaining []broker.Remaining) error {
	wait := readRetryAfter(e.header)
	if err == nil {
		s.waits.confirmed(e.status, wait)
		return nil
	}
	if !wait.present {
		wait = waitForReset(e, remaining)
	}
	throttled, isThrottled := errors.AsType[*broker.ThrottledError](err)
	switch {
	case isThrottled:
		return wait.throttle(throttled.Reason)
	case wait.asked() && !s.waits.isHabit():
		return wait.throttle(e.answered() + e.adviceBesideAWait())
	default:
		return err
	}
}

// judge says what an answer means, but for its Retry-After. A rule that fails on an answer other than 2xx counts as false,
// since an error page seldom has the fields of the API.
func (s *Sink) judge(e *exchange) error {
	statuses := s.options.Statuses
	if slices.Contains(statuses.Throttle, e.status) {
		return &broker.ThrottledError{Reason: e.answered()}
	}
	in := e.input()
	throttled, errThrottle := s.rules.throttle.holds(in)
	refused, errRefuse := s.rules.refuse.holds(in)
	errRules := cmp.Or(errThrottle, errRefuse)
	switch {
	case throttled:
		return &broker.ThrottledError{Reason: e.answered() + ", which matches " + s.rules.throttle.key}
	case slices.Contains(statuses.Confirm, e.status):
		return nil
	case slices.Contains(statuses.Refuse, e.status) || e.status == http.StatusRequestHeaderFieldsTooLarge || e.status == http.StatusRequestURITooLong:
		return fmt.Errorf("%w: %s%s", broker.ErrRefused, e.answered(), e.advice())
	case blamesNoMessage(e.status):
		return unavailable{errors.New(e.answered())}
	case refused:
		return fmt.Errorf("%w: %s, which matches %s", broker.ErrRefused, e.answered(), s.rules.refuse.key)
	case e.status == http.StatusUnauthorized || e.status == http.StatusForbidden:
		return denied{errors.New(e.answered() + e.advice())}
	case e.status/100 != 2:
		return errors.New(e.answered() + e.advice())
	case errRules != nil:
		return e.unconfirmed(errRules.Error())
	case s.rules.success.given():
		return judgeByRule(e, s.rules.success, in)
	default:
		return judgeByConvention(e)
	}
}

func judgeByRule(e *exchange, success rule, in *expr.Input) error {
	confirmed, err := success.holds(in)
	switch {
	case err != nil:
		return e.unconfirmed(err.Error())
	case !confirmed:
		return e.unconfirmed(success.key + " does not hold, and no other rule does")
	default:
		return nil
	}
}

// judgeByConvention judges a 2xx for which no rule says what success looks like.
func judgeByConvention(e *exchange) error {
	field := reportedFailure(e.body.data, e.sentBody)
	switch {
	case field != "":
		return e.unconfirmed("its field " + field + " reports a failure (if that is how a success looks, give the target a response.success_if; " +
			"if it is final, a response.refuse_if)")
	case e.body.broken:
		return e.brokeOff()
	default:
		return nil
	}
}

// unconfirmed is the result of a 2xx that does not confirm the message.
func (e *exchange) unconfirmed(why string) error {
	if e.body.broken {
		return e.brokeOff()
	}
	return fmt.Errorf("%s, so %w, but %s", e.answered(), broker.ErrUnconfirmed, why)
}

func (e *exchange) brokeOff() error {
	return unavailable{errors.New(e.answered() + ", but its body did not come whole")}
}

// blamesNoMessage reports whether a status tells of load, of a timeout, or of a gateway that cannot reach its server.
// Cloudflare says such things with 520 to 530.
func blamesNoMessage(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	default:
		return status >= 520 && status <= 530
	}
}

func (e *exchange) advice() string {
	code := e.status
	switch {
	case e.isItem:
		return ""
	case code/100 == 3:
		return ": a redirect is never followed, so give the final URL"
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return ": check the credentials"
	case code == http.StatusNotFound && e.hasOwnPath:
		return ": check the URL and the path; if it means that this one resource is gone, add 404 to refuse_on"
	case e.isWrongURL():
		return ": check the URL and the method"
	case code == http.StatusConflict:
		return ": if that means that it has the message already, set confirm_on: [409]"
	case code == http.StatusRequestHeaderFieldsTooLarge && e.sent.Get(PropertiesHeader) != "",
		code == http.StatusBadRequest && hasLongProperties(e.sent): // nginx and Apache answer so.
		return propertiesAdvice(e.sent)
	default:
		return ""
	}
}

// adviceBesideAWait keeps the advice on a wrong URL, which no wait mends. With a 403, the credentials are not at fault.
func (e *exchange) adviceBesideAWait() string {
	if e.status/100 == 3 || e.isWrongURL() {
		return e.advice() + "; it may be throttling"
	}
	return ""
}

func (e *exchange) isWrongURL() bool {
	return e.status == http.StatusNotFound || e.status == http.StatusGone || e.status == http.StatusMethodNotAllowed
}

// hasLongProperties reports whether a request's properties are near or over the 8 KB that many servers allow a header.
func hasLongProperties(sent http.Header) bool { return len(sent.Get(PropertiesHeader)) > 8000 }

func propertiesAdvice(sent http.Header) string {
	return fmt.Sprintf(": the message's properties make a header of %d bytes, which send_properties: false leaves out", len(sent.Get(PropertiesHeader)))
}

// unavailable matches broker.ErrUnavailable without adding to the text of its error.
type unavailable struct{ error }

func (u unavailable) Unwrap() []error { return []error{u.error, broker.ErrUnavailable} }

// denied is the same for broker.ErrDenied.
type denied struct{ error }

func (d denied) Unwrap() []error { return []error{d.error, broker.ErrDenied} }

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
