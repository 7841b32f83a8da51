// Package signature signs and verifies the bodies of HTTP requests, in the schemes that senders of webhooks use.
package signature

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Scheme says what is signed, and in which headers the signature is. Each uses HMAC-SHA256.
type Scheme string

// The schemes.
const (
	StandardWebhooks Scheme = "standard_webhooks"
	Stripe           Scheme = "stripe"
	GitHub           Scheme = "github"
	// HMAC signs only the body. The signature is in a header of the user's choice, in hexadecimal or base64.
	HMAC Scheme = "hmac"
)

// Tolerance is how far the time in a signature may be from now. It is the default of Stripe's and Standard Webhooks' libraries.
const Tolerance = 5 * time.Minute

// Keys has several keys during a rotation.
type Keys [][]byte

// ParseKeys reads a secret that has a key on each line.
func ParseKeys(scheme Scheme, secret string) (keys Keys, err error) {
	if scheme != StandardWebhooks {
		for _, line := range strings.FieldsFunc(secret, func(r rune) bool { return r == '\r' || r == '\n' }) {
			keys = append(keys, []byte(line))
		}
		return keys, nil
	}
	for field := range strings.FieldsSeq(secret) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(field, "whsec_"))
		if err != nil || len(key) == 0 {
			return nil, errors.New("the signing secret must be whsec_ followed by a key in base64")
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (keys Keys) sums(prefix string, body []byte) [][]byte {
	sums := make([][]byte, len(keys))
	for i, key := range keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(prefix))
		mac.Write(body)
		sums[i] = mac.Sum(nil)
	}
	return sums
}

// Sign signs a request as Standard Webhooks specifies, unless there are no keys. It must be called for each attempt,
// since a receiver refuses an old timestamp. The id must contain no dot.
func (keys Keys) Sign(header http.Header, id string, now time.Time, body []byte) {
	if len(keys) == 0 {
		return
	}
	timestamp := strconv.FormatInt(now.Unix(), 10)
	var signatures []string
	for _, sum := range keys.sums(id+"."+timestamp+".", body) {
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(sum))
	}
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	header.Set("Webhook-Signature", strings.Join(signatures, " "))
}

// Claim is what a request's headers say about its signature.
type Claim struct {
	// ID is the message's id, if the scheme signs one.
	ID string

	// prefix is signed before the body.
	prefix     string
	signatures []string
}

// Read finds the signature in a request's headers. It fails if there is none, or if its time is not near now.
// Only the scheme HMAC uses the name.
func Read(scheme Scheme, name string, header http.Header, now time.Time) (c Claim, err error) {
	var timestamp string
	switch scheme {
	case StandardWebhooks:
		name = "Webhook-Signature"
		get := func(suffix string) string { return cmp.Or(header.Get("Webhook-"+suffix), header.Get("Svix-"+suffix)) }
		c.ID, timestamp = get("Id"), get("Timestamp")
		c.prefix = c.ID + "." + timestamp + "."
		c.signatures = valuesAfter("v1,", strings.Fields(get("Signature")))
	case Stripe:
		name = "Stripe-Signature"
		pairs := strings.Split(header.Get(name), ",")
		timestamp = cmp.Or(valuesAfter("t=", pairs)...)
		c.prefix = timestamp + "."
		c.signatures = valuesAfter("v1=", pairs)
	case GitHub:
		name = "X-Hub-Signature-256"
		c.signatures = valuesAfter("sha256=", header.Values(name))
	case HMAC:
		for _, value := range header.Values(name) {
			c.signatures = append(c.signatures, strings.TrimPrefix(value, "sha256="))
		}
	}
	if len(c.signatures) == 0 {
		return Claim{}, fmt.Errorf("the request has no signature in the header %s", name)
	}
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if c.prefix != "" && (err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > Tolerance) {
		return Claim{}, fmt.Errorf("the signature's timestamp is missing, or is more than %.0f minutes from now", Tolerance.Minutes())
	}
	return c, nil
}

func valuesAfter(prefix string, items []string) (values []string) {
	for _, item := range items {
		if value, found := strings.CutPrefix(strings.TrimSpace(item), prefix); found {
			values = append(values, value)
		}
	}
	return values
}

// Verify reports whether one of the keys has signed the body. It compares in constant time.
func (keys Keys) Verify(c Claim, body []byte) bool {
	sums := keys.sums(c.prefix, body)
	return slices.ContainsFunc(c.signatures, func(text string) bool {
		decode := base64.StdEncoding.DecodeString
		if len(text) == hex.EncodedLen(sha256.Size) {
			decode = hex.DecodeString
		}
		given, err := decode(text)
		return err == nil && slices.ContainsFunc(sums, func(sum []byte) bool { return hmac.Equal(sum, given) })
	})
}
