package webhook

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// settings are the keys of the target block, with the defaults filled in.
type settings struct {
	TLS              *secret.TLS           `json:"tls,omitempty"`
	ConfirmOn        []int                 `json:"confirm_on,omitempty"`
	HeaderRefs       map[string]secret.Ref `json:"header_refs,omitempty"`
	Headers          map[string]string     `json:"headers,omitempty"`
	HoldIfAllRefused bool                  `json:"hold_if_all_refused"`
	MaxInFlight      int                   `json:"max_in_flight"`
	MaxRetryAfter    keys.Duration         `json:"max_retry_after"`
	Method           string                `json:"method"`
	OAuth2           *oauth.Client         `json:"oauth2,omitempty"`
	RefuseOn         []int                 `json:"refuse_on"`
	Response         Rules                 `json:"response,omitzero"`
	SendProperties   bool                  `json:"send_properties"`
	SigningSecret    secret.Ref            `json:"signing_secret_ref,omitempty"`
	ThrottleOn       []int                 `json:"throttle_on"`
	Timeout          keys.Duration         `json:"timeout"`
	URL              string                `json:"url,omitempty"`
	URLRef           secret.Ref            `json:"url_ref,omitempty"`
	Template
	Credentials      *credentialRefs  `json:"credentials,omitempty"`
	Batch            *Batch           `json:"batch,omitempty"`
	RateLimitHeaders RateLimitHeaders `json:"rate_limit_headers,omitzero"`
}

var targetType = config.EndType{
	New: func() config.Settings { return new(settings) },
	// Each attempt takes from the rate. With one bad message in a hundred, five attempts leave 95% of it to the good ones.
	MaxAttempts: 5,
	Example: `url: http://127.0.0.1:8000/orders # each message is the body of one POST
headers: {Content-Type: application/json}`,
}

const maxHeaders = 64

func (s *settings) Keys() keys.Set {
	statuses := DefaultStatuses()
	return slices.Concat(keys.Endpoint(&s.URL, &s.URLRef, &s.TLS, "https://api.example.com/send", "The endpoint. Temporal stores it in the clear."), keys.Set{
		keys.Optional(&s.Method, "method", keys.Choice(http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodGet, http.MethodDelete),
			"A `GET` or a `DELETE` leaves the message's body out."),
		oauth.Key(&s.OAuth2),
		keys.Optional(&s.Headers, "headers", headersOf(keys.Text, readHeader), "For every request. The `Content-Type` is otherwise `application/octet-stream`."),
		keys.Optional(&s.HeaderRefs, "header_refs", headersOf(keys.Secret, s.readHeaderRef), "Headers whose whole value is a secret, such as `Bearer abc`."),
	}, s.requestKeys(), keys.Set{
		keys.Optional(&s.SendProperties, "send_properties", keys.Bool.Or(true), "`false` leaves out the header `"+PropertiesHeader+"`."),
		keys.Optional(&s.SigningSecret, "signing_secret_ref", keys.Secret, "Signs requests as Standard Webhooks specifies. It has a `whsec_…` on each line."),
		keys.Optional(&s.Timeout, "timeout", keys.Length(10*time.Millisecond, config.LongestSend).Or(keys.Duration(DefaultTimeout)), "The longest wait for an answer."),
		keys.Optional(&s.MaxInFlight, "max_in_flight", keys.Integer(1, 4096).Or(DefaultMaxInFlight), "The most requests at once, over all lanes. One lane uses at most 512."),
		keys.Optional(&s.Response, "response", keys.BlockOf((*Rules).keys), "What an answer means, where its status does not tell."),
		keys.Optional(&s.ConfirmOn, "confirm_on", statusCodes, "Besides 2xx, these confirm a message."),
		keys.Optional(&s.RefuseOn, "refuse_on", statusCodes.Or(statuses.Refuse), "These dead-letter a message, and so do 414 and 431."),
		keys.Optional(&s.ThrottleOn, "throttle_on", statusCodes.Or(statuses.Throttle), "These slow the scheduler down."),
		keys.Optional(&s.HoldIfAllRefused, "hold_if_all_refused", keys.Bool.Or(true), "Believes a refusal only while the endpoint takes other messages."),
		keys.Optional(&s.MaxRetryAfter, "max_retry_after", keys.Length(time.Second, 24*time.Hour).Or(keys.Duration(DefaultMaxRetryAfter)), "The longest `Retry-After` that is obeyed."),
		keys.Check(func(b *keys.Block) {
			refuseOverlap(b.Get("refuse_on"), s.RefuseOn, "throttle_on", s.ThrottleOn)
			refuseOverlap(b.Get("confirm_on"), s.ConfirmOn, "throttle_on", s.ThrottleOn)
			refuseOverlap(b.Get("confirm_on"), s.ConfirmOn, "refuse_on", s.RefuseOn)
		}),
	})
}

func (s *settings) Facts() config.Facts {
	facts := config.Facts{FailsSingly: true, Answers: true, Timeout: time.Duration(s.Timeout)}
	if s.Batch != nil {
		facts.BatchSize = s.Batch.MaxMessages
		facts.SharesAnswers = s.Batch.Items == ""
	}
	return facts
}

func (s *settings) Check(top *keys.Block, scheduler *config.Scheduler, _ config.Facts) {
	target := top.Get("target").Redacted()
	switch {
	case s.MaxInFlight < scheduler.Lanes:
		target.Fail("has max_in_flight: %d, which the %d lanes cannot share: raise it, or lower lanes", s.MaxInFlight, scheduler.Lanes)
	case scheduler.Lanes > 1 && scheduler.LacksRedis():
		target.Warn("is shared by several lanes, and a window has no Redis limiter, so a Retry-After reaches only the lanes of one worker, " +
			"and max_in_flight forgets a dead worker's requests: give every window rate_limiter_type: redis")
	}
}

// statusCodes sorts the codes, so that their order does not change the config's digest.
var statusCodes = func() keys.Type[[]int] {
	list := keys.List(300, keys.Integer(300, 599))
	return keys.As(list, func(v keys.Value) []int {
		codes := append([]int{}, list.Read(v)...) // An empty list must not read back as a missing one.
		slices.Sort(codes)
		return slices.Compact(codes)
	})
}()

func refuseOverlap(v keys.Value, codes []int, otherKey string, others []int) {
	for _, code := range codes {
		if slices.Contains(others, code) {
			v.Fail("%d is in %s too: give both lists, with that code in only one", code, otherKey)
		}
	}
}

func (r *Rules) keys() keys.Set {
	condition := config.ConditionType
	return keys.Set{
		keys.Optional(&r.SuccessIf, "success_if", condition, "A 2xx confirms a message only if this holds."),
		keys.Optional(&r.RefuseIf, "refuse_if", condition, "Dead-letters the message."),
		keys.Optional(&r.ThrottleIf, "throttle_if", condition, "Slows the scheduler down, and tries the message again."),
	}
}

// headersOf is the type of a block whose keys are the names of headers. It gives them their canonical letter case.
func headersOf[T ~string](values keys.Type[T], read func(name string, v keys.Value) T) keys.Type[map[string]T] {
	return keys.Map(maxHeaders, "headers", values, func(name string, v keys.Value) (string, T) {
		v = v.Redacted()
		err := CheckHeader(name)
		if err != nil {
			v.Fail("%v", err)
			return "", ""
		}
		name = http.CanonicalHeaderKey(name)
		value := read(name, v)
		if value == "" {
			v.Fail("has no value: give it one, or remove the header")
		}
		return name, value
	})
}

func readHeader(name string, v keys.Value) string {
	text := v.Text()
	switch {
	case strings.HasSuffix(name, "Authorization"):
		v.Fail("would be stored in the clear by Temporal: move it to header_refs, as a reference to a secret")
	case keys.LooksSecret.MatchString(name):
		v.Warn("seems to be a credential, and Temporal stores it in the clear: move it to header_refs")
	case keys.LooksLikeRef.MatchString(text):
		v.Warn("seems to be a reference to a secret, and would be sent as it is written: move it to header_refs")
	}
	return text
}

func (s *settings) readHeaderRef(name string, v keys.Value) secret.Ref {
	s.refuseSecondSource(name, v)
	return keys.Secret.Read(v)
}
