package signature

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"
)

func TestSendersSignaturesAreVerified(t *testing.T) {
	t.Parallel()
	signedAt := time.Unix(1_700_000_000, 0)
	const standardSecret = "whsec_c2VjcmV0IGZvciB0aGlzIHRlc3Q="
	library, err := standardwebhooks.NewWebhook(standardSecret)
	require.NoError(t, err)
	standard, err := library.Sign("msg_1", signedAt, []byte("{ }\xff"))
	require.NoError(t, err)
	timestamp := strconv.FormatInt(signedAt.Unix(), 10)

	for name, c := range map[string]struct {
		scheme       Scheme
		secret, body string
		header       http.Header
		dated        bool
	}{
		"the library of Standard Webhooks": {StandardWebhooks, "whsec_b2xk " + standardSecret, "{ }\xff", http.Header{
			"Webhook-Id": {"msg_1"}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {"v1,b2xk v1a,eA== " + standard},
		}, true},
		"Svix's names for its headers": {StandardWebhooks, standardSecret, "{ }\xff", http.Header{
			"Svix-Id": {"msg_1"}, "Svix-Timestamp": {timestamp}, "Svix-Signature": {standard},
		}, true},
		"made and verified by stripe-python 17.2.0": {Stripe, "whsec_old\r\nwhsec_test_secret", `{"id": "evt_1", "object": "event", "name": "Zoë"}`, http.Header{
			"Stripe-Signature": {"t=1700000000,v1=42d6f2a5f01ac2b786953a7b65e919d6f20ef2f87f343f4016db9a9e6a12f57f,v0=00"},
		}, true},
		"the vector in GitHub's docs": {GitHub, "It's a Secret to Everybody", "Hello, World!", http.Header{
			"X-Hub-Signature-256": {"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"},
		}, false},
		"case 2 of RFC 4231": {HMAC, "Jefe", "what do ya want for nothing?", http.Header{
			"X-Signature": {"5BDCC146BF60754E6A042426089575C75A003F089D2739839DEC58B964EC3843"},
		}, false},
		"that in base64": {HMAC, "Jefe", "what do ya want for nothing?", http.Header{
			"X-Signature": {"W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM="},
		}, false},
	} {
		keys, err := ParseKeys(c.scheme, c.secret)
		require.NoError(t, err, name)
		claim, err := Read(c.scheme, "x-signature", c.header, signedAt.Add(Tolerance))
		require.NoError(t, err, name)
		require.True(t, keys.Verify(claim, []byte(c.body)), name)
		require.False(t, keys.Verify(claim, []byte(c.body+"\n")), name)
		require.False(t, Keys{[]byte("another")}.Verify(claim, []byte(c.body)), name)
		require.False(t, Keys{}.Verify(claim, []byte(c.body)), name)

		for _, off := range []time.Duration{Tolerance + time.Second, -Tolerance - time.Second} {
			_, err = Read(c.scheme, "x-signature", c.header, signedAt.Add(off))
			require.Equal(t, c.dated, err != nil, name)
		}
		_, err = Read(c.scheme, "x-signature", http.Header{}, signedAt)
		require.ErrorContains(t, err, "has no signature", name)
	}
}
