package webhookdriver

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/webhook"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// settings are the keys of the target block, other than type and tls. The defaults are filled in.
type settings struct {
	URL              string                `json:"url,omitempty"`
	URLRef           secret.Ref            `json:"url_ref,omitempty"`
	Method           string                `json:"method"`
	Headers          map[string]string     `json:"headers,omitempty"`
	HeaderRefs       map[string]secret.Ref `json:"header_refs,omitempty"`
	SendProperties   bool                  `json:"send_properties"`
	SigningSecret    secret.Ref            `json:"signing_secret_ref,omitempty"`
	OAuth2           *config.OAuth2        `json:"oauth2,omitempty"`
	Timeout          config.Duration       `json:"timeout"`
	MaxInFlight      int                   `json:"max_in_flight"`
	MaxRetryAfter    config.Duration       `json:"max_retry_after"`
	Response         webhook.Rules         `json:"response,omitzero"`
	ConfirmOn        []int                 `json:"confirm_on,omitempty"`
	RefuseOn         []int                 `json:"refuse_on"`
	ThrottleOn       []int                 `json:"throttle_on"`
	HoldIfAllRefused bool                  `json:"hold_if_all_refused"`
}

const (
	maxHeaders     = 64
	maxStatuses    = 300
	maxMaxInFlight = 4096
	// longestTimeout is how long the workflow waits for a lane after its window has closed.
	longestTimeout = time.Minute
)

func readTarget(b *config.Block, end *config.End) {
	defaults := webhook.DefaultStatuses()
	end.TLS = b.Get("tls").TLS()
	s := settings{
		Method:           config.Choice(b.Get("method"), http.MethodPost, http.MethodPut, http.MethodPatch),
		SendProperties:   b.Get("send_properties").Bool(true),
		SigningSecret:    b.Get("signing_secret_ref").SecretRef(),
		OAuth2:           oauth.Read(b.Get("oauth2")),
		Timeout:          cmp.Or(b.Get("timeout").Duration(10*time.Millisecond, longestTimeout), config.Duration(webhook.DefaultTimeout)),
		MaxInFlight:      b.Get("max_in_flight").Integer(1, maxMaxInFlight, webhook.DefaultMaxInFlight),
		MaxRetryAfter:    cmp.Or(b.Get("max_retry_after").Duration(time.Second, 24*time.Hour), config.Duration(webhook.DefaultMaxRetryAfter)),
		Response:         readRules(b.Get("response")),
		ConfirmOn:        readStatuses(b.Get("confirm_on"), nil),
		RefuseOn:         readStatuses(b.Get("refuse_on"), defaults.Refuse),
		ThrottleOn:       readStatuses(b.Get("throttle_on"), defaults.Throttle),
		HoldIfAllRefused: b.Get("hold_if_all_refused").Bool(true),
	}
	s.URL, s.URLRef = config.ReadURL(b, "https://api.example.com/send", end.TLS != nil)
	readHeaders(b, &s)
	refuseOverlap(b.Get("refuse_on"), s.RefuseOn, "throttle_on", s.ThrottleOn)
	refuseOverlap(b.Get("confirm_on"), s.ConfirmOn, "throttle_on", s.ThrottleOn)
	refuseOverlap(b.Get("confirm_on"), s.ConfirmOn, "refuse_on", s.RefuseOn)
	config.SetOptions(end, s)
}

func refuseOverlap(v config.Value, codes []int, otherKey string, others []int) {
	for _, code := range codes {
		if slices.Contains(others, code) {
			v.Fail("%d is in %s too: give both lists, with that code in only one", code, otherKey)
		}
	}
}

func readRules(v config.Value) webhook.Rules {
	b := v.Block()
	if b == nil {
		return webhook.Rules{}
	}
	defer b.Done()
	return webhook.Rules{
		SuccessIf: b.Get("success_if").Condition(), RefuseIf: b.Get("refuse_if").Condition(), ThrottleIf: b.Get("throttle_if").Condition(),
	}
}

func readHeaders(b *config.Block, s *settings) {
	s.Headers = readHeaderBlock(b.Get("headers"), func(name string, v config.Value) string {
		text := v.Text()
		switch {
		case strings.HasSuffix(name, "Authorization"):
			v.Fail("would be stored in the clear by Temporal: move it to header_refs, as a reference to a secret")
		case config.LooksSecret.MatchString(name):
			v.Warn("seems to be a credential, and Temporal stores it in the clear: move it to header_refs")
		case config.LooksLikeRef.MatchString(text):
			v.Warn("seems to be a reference to a secret, and would be sent as it is written: move it to header_refs")
		}
		return text
	})
	s.HeaderRefs = readHeaderBlock(b.Get("header_refs"), func(name string, v config.Value) secret.Ref {
		_, isPlain := s.Headers[name]
		switch {
		case isPlain:
			v.Fail("is in headers too: keep one of the two")
		case name == "Authorization" && s.OAuth2 != nil:
			v.Fail("oauth2 sets this header: keep one of the two")
		}
		return v.SecretRef()
	})
}

// readHeaderBlock reads a block whose keys are the names of headers. It gives them their canonical letter case.
func readHeaderBlock[T ~string](v config.Value, readValue func(name string, v config.Value) T) map[string]T {
	b := v.Block()
	if b == nil {
		return nil
	}
	names := b.Keys()
	if len(names) > maxHeaders {
		v.Fail("has %d headers, and the limit is %d", len(names), maxHeaders)
		return nil
	}
	headers := make(map[string]T)
	for _, name := range names {
		place := b.Get(strings.ToLower(name)).Redacted()
		err := webhook.CheckHeader(name)
		if err != nil {
			place.Fail("%v", err)
			continue
		}
		name = http.CanonicalHeaderKey(name)
		headers[name] = readValue(name, place)
		if headers[name] == "" {
			place.Fail("has no value: give it one, or remove the header")
		}
	}
	return headers
}

// readStatuses returns the codes sorted, so that their order does not change the config's digest.
func readStatuses(v config.Value, defaults []int) []int {
	if v.Absent() {
		return defaults
	}
	codes := []int{} // An empty list must not read back as a missing one.
	for _, item := range v.List(maxStatuses) {
		codes = append(codes, item.Integer(300, 599, 0))
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// defaultMaxAttempts is lower than a broker's, since each attempt takes from the rate. With one bad message in a hundred,
// five attempts leave 95% of it to the good ones.
const defaultMaxAttempts = 5

func setDefaults(s *config.Scheduler) { s.MaxAttempts = cmp.Or(s.MaxAttempts, defaultMaxAttempts) }

func checkScheduler(top *config.Block, s *config.Scheduler) {
	target := top.Get("target").Redacted()
	own, err := config.DecodeOptions[settings](s.Target)
	if err == nil && own.MaxInFlight < s.Lanes {
		target.Fail("has max_in_flight: %d, which the %d lanes cannot share: raise it, or lower lanes", own.MaxInFlight, s.Lanes)
		return
	}
	lacksRedis := func(w config.Window) bool { return w.Enable && !w.UsesRedis() }
	if s.Lanes > 1 && s.Budget == nil && slices.ContainsFunc(s.Windows, lacksRedis) {
		target.Warn("is shared by several lanes, and a window has no Redis limiter, so a Retry-After reaches only the lanes of one worker, " +
			"and max_in_flight forgets a dead worker's requests: give every window rate_limiter_type: redis")
	}
}
