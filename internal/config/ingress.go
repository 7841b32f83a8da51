package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/signature"
)

// Ingress says how messages may be posted to a scheduler's buffer over HTTP.
type Ingress struct {
	// At least one of Token and Verify is set.
	Token       secret.Ref    `json:"token_ref,omitempty"`
	Verify      *Verify       `json:"verify,omitempty"`
	MaxBody     keys.Bytes    `json:"max_body"`
	KeepHeaders []string      `json:"keep_headers,omitempty"`
	DedupWindow keys.Duration `json:"dedup_window,omitempty"`
	DedupField  string        `json:"dedup_field,omitempty"`
}

// Verify says how a sender signs its requests.
type Verify struct {
	Type   signature.Scheme `json:"type"`
	Secret secret.Ref       `json:"secret_ref"`
	Header string           `json:"header,omitempty"`
}

const (
	// LargestRequest is the highest max_body, and the most that a batch can have in all.
	LargestRequest     = 16 << 20
	defaultDedupWindow = keys.Duration(24 * time.Hour)
)

// NeverKept matches the names of the headers and properties that the ingress does not store.
var NeverKept = regexp.MustCompile(`(?i)^((proxy-)?authorization|cookie|bufferbridge[-_].*)$`)

// Window is for how long a key makes a later message a repeat.
func (i *Ingress) Window() time.Duration {
	return time.Duration(cmp.Or(i.DedupWindow, defaultDedupWindow))
}

func (r *reader) ingressKeys(i *Ingress) keys.Set {
	return keys.Set{
		keys.Optional(&i.Token, "token_ref", keys.Secret, "The bearer token. During a rotation it has one on each line. Give this, `verify` or both."),
		keys.Optional(&i.Verify, "verify", keys.Pointer(verifyType), "Accepts the requests that a sender of webhooks has signed."),
		keys.Optional(&i.MaxBody, "max_body", keys.Size(1<<10, LargestRequest).Or(1<<20), "The largest body of one message."),
		keys.Optional(&i.KeepHeaders, "keep_headers", keys.List(32, keptHeader), "Headers to store as properties, under these names."),
		keys.Optional(&i.DedupWindow, "dedup_window", keys.Length(time.Second, 30*24*time.Hour).Implying(defaultDedupWindow),
			"For how long an `Idempotency-Key` is remembered. Only on the store."),
		keys.Optional(&i.DedupField, "dedup_field", FieldType, "Where a message has its id, if it has no `Idempotency-Key`. Only on the store."),
		keys.Check(func(b *keys.Block) { r.checkIngress(b, i) }),
	}
}

var verifyType = keys.ByType(
	[]signature.Scheme{signature.StandardWebhooks, signature.Stripe, signature.GitHub, signature.HMAC}, signature.StandardWebhooks,
	func(v *Verify, scheme signature.Scheme) keys.Set {
		v.Type = scheme
		set := keys.Set{
			keys.Required(&v.Secret, "secret_ref", keys.Secret, "file:webhook-secret", "The sender's signing secret. During a rotation it has one on each line."),
		}.Shared("every type of verify")
		if scheme == signature.HMAC {
			set = append(set, keys.Required(&v.Header, "header", headerName, "X-Signature", "The header with the body's HMAC-SHA256, in hexadecimal or base64."))
		}
		return set
	})

var headerName = keys.One("a header's name", func(v keys.Value) string {
	name := v.Text()
	if !httpguts.ValidHeaderFieldName(name) {
		v.Fail("write one header's name, with no colon")
	}
	return name
})

var keptHeader = keys.As(headerName, func(v keys.Value) string {
	name := headerName.Read(v)
	if NeverKept.MatchString(name) {
		v.Fail("the ingress never stores this header: remove it")
	}
	return name
})

func (r *reader) checkIngress(b *keys.Block, i *Ingress) {
	if !slices.ContainsFunc([]string{"token_ref", "verify"}, func(key string) bool { return b.Get(key).Given() }) {
		b.Fail("anyone could post: add a line such as token_ref: file:ingress-token, or a verify block")
	}
	if header, isProperty := strings.CutPrefix(i.DedupField, "property."); isProperty && i.Token == "" && !slices.Contains(i.KeepHeaders, header) {
		b.Get("dedup_field").Fail("a sender's header becomes a property only if it is kept: add keep_headers: [%s]", header)
	}
	if r.buffer.settings == nil {
		return
	}
	for _, key := range []string{"dedup_window", "dedup_field"} {
		if v := b.Get(key); v.Given() && !r.buffer.HasInbox {
			v.Fail("a buffer of type %s cannot tell a repeat: remove this key, or use a source of type store", r.buffer.typeName)
		}
	}
	switch {
	case r.buffer.CannotPublish:
		b.Fail("nothing can be posted to a buffer of type %s: remove this block", r.buffer.typeName)
	case len(i.KeepHeaders) > 0 && r.buffer.facts().BodyOnly:
		b.Get("keep_headers").Fail("the buffer holds only bodies: remove this key, or give the source an envelope")
	}
}
