package webhook

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

const anyURL = "url: https://api.example.com/v1/?key=1"

func TestARequestsKeysSurviveASignalAndPreviewHidesTheSecrets(t *testing.T) {
	s, problems := loadTarget(t, anyURL, "path: /contacts/{body.id}", "query: {notify: 'true'}", "header_values: {x-tenant: body.tenant}",
		"header_refs: {X-Key: file:key}", "signing_secret_ref: file:whsec", "credentials: {field: body.tenant, refs: {Acme: file:acme}}",
		"json:", "  z: \"'<b>'\"", "  a: [{Role: body.role}, 0.50, 'null']", "batch: {wrap_in: inputs, items: response.body.results}", "timeout: 12m")
	require.Empty(t, problems)
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	signalled, problems := config.ParseJSON(encoded, "s", "", catalog)
	require.Empty(t, problems)
	require.Equal(t, s.Digest(), signalled.Digest())

	message := (&broker.Message{Body: []byte(`{"id": "a/b", "tenant": "Acme", "role": "user"}`)}).Stamped()
	preview, err := client{}.Preview(signalled.Target, message)
	require.NoError(t, err)
	require.Equal(t, driver.Preview{
		Method: "POST", URL: "https://api.example.com/v1/contacts/a%2Fb?key=1&notify=true",
		Headers: map[string]string{
			"Authorization": "<file:acme>", "X-Key": "<file:key>", "Webhook-Signature": "<signed with file:whsec>", "X-Tenant": "Acme",
			"Content-Type": "application/json", "User-Agent": "BufferBridge", "Idempotency-Key": `"` + message.DedupID() + `"`,
		},
		Body: `{"inputs":[{"z":"\u003cb\u003e","a":[{"Role":"user"},0.50,null]}]}`,
	}, preview)
}

func TestAWrongRequestKeyIsRefusedWithItsFix(t *testing.T) {
	for lines, want := range map[string]string{
		"path: contacts":                "begin it with a slash",
		"path: /a?b={body.b}":           "under the key query",
		"path: /a/{body.b":              "one pair of braces",
		"path: /a/{id}":                 `write "'id'"`,
		"form: {From: '+15551234567'}":  `write "'+15551234567'"`,
		"form: {To: }":                  "has no value",
		"form: {To: [body.a]}":          "write a single value",
		"query: {id: response.body.id}": "there is no response yet",
		"json: {on: ! body.off}":        "begins with !",
		"json: {a: }":                   "has no value",
		"json: &a [*a]":                 "",
		"json: " + strings.Repeat("[", 40) + "1" + strings.Repeat("]", 40):                 "more than 32 levels",
		"json: body\nform: {a: body.a}":                                                    "keep form or json",
		"json: body\nmethod: GET":                                                          "a GET has no body",
		"form: {a: body.a}\nbatch: {}":                                                     "use json",
		"header_values: {Host: body.host}":                                                 "may not choose this header",
		"header_values: {authorization: body.token}":                                       "may not choose this header",
		"header_values: {Content-Length: body.n}":                                          "controls this header itself",
		"header_values: {X-A: body.a}\nheaders: {x-a: b}":                                  "is in headers too",
		"credentials: {field: t, refs: {a: hunter2}}":                                      "env:",
		"credentials: {field: t, refs: {}}":                                                "is empty",
		"credentials: {field: t, refs: {a: file:a}}\nheader_refs: {Authorization: file:b}": "is in header_refs too",
		"credentials: {field: t, refs: {a: file:a}}\nrate_limit_headers: github":           "would hold up all the others",
		"rate_limit_headers: gitlab":                                                       "write one of",
		"rate_limit_headers: {remaining: X-Left}":                                          "both of remaining and reset",
		"batch: {format: json_lines, wrap_in: all}":                                        "no array",
		"timeout: 13m": "nsqd takes a message back",
	} {
		_, problems := loadTarget(t, append(strings.Split(lines, "\n"), anyURL)...)
		if assert.NotEmpty(t, problems.Errors(), lines) {
			assert.Contains(t, problems.Errors()[0].String(), want, lines)
			assert.NotContains(t, problems.Errors()[0].String(), secretText)
		}
	}
}
