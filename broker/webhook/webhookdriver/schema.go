package webhookdriver

import (
	"net/http"

	"github.com/bufferbridge/bufferbridge/internal/config/schema"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
)

const targetExample = `url: http://127.0.0.1:8000/orders # each message is the body of one POST
headers: {Content-Type: application/json}`

var targetKeys = schema.Keys{
	schema.Text("url", "The endpoint. Temporal stores it in the clear, and the workers' --allow-http must list its host."),
	schema.Secret("url_ref", "a URL that is a secret"),
	schema.Choice("method", "The default is POST.", http.MethodPost, http.MethodPut, http.MethodPatch),
	schema.Map("headers", "Headers for every request.", schema.Text("", "")),
	schema.Map("header_refs", "Headers whose values are secrets.", schema.Secret("", "the header's value")),
	schema.Bool("send_properties", "false leaves out the header Bufferbridge-Properties."),
	oauth.Key(),
	schema.Secret("signing_secret_ref", "the secret with which requests are signed, as Standard Webhooks specifies"),
	schema.TLS("tls"),
	schema.Text("timeout", "The longest wait for an answer, up to 1m. The default is 30s."),
	schema.Number("max_in_flight", "The most requests at once, over all lanes. The default is 64."),
	schema.Block("response", "CEL expressions that say what an answer means, where its status does not.", schema.Keys{
		schema.Text("success_if", "A 2xx confirms a message only if this holds, such as response.body.ok."),
		schema.Text("refuse_if", "Dead-letters the message."),
		schema.Text("throttle_if", "Slows the scheduler down, and tries the message again."),
	}),
	schema.List("confirm_on", "Status codes besides 2xx that confirm a message, such as 409 for a repeat.", schema.Number("", "")),
	schema.List("refuse_on", "The status codes that dead-letter a message. The default is [400, 413, 415, 422].", schema.Number("", "")),
	schema.Bool("hold_if_all_refused", "Holds messages while the endpoint refuses them all, as after a bad deploy. The default is true."),
	schema.List("throttle_on", "The status codes that slow the scheduler down. The default is [429, 503].", schema.Number("", "")),
	schema.Text("max_retry_after", "The longest Retry-After that is obeyed. The default is 5m."),
}
