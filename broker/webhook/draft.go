package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/expr"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
)

// Credentials pick a secret by a field of the message. The message names only an entry, and never a secret.
type Credentials struct {
	// Field is the name of a field, such as body.tenant.
	Field string
	// Header gets the secret as its whole value.
	Header string
	// Secrets is indexed by the config.KeyDigest of the field's value. A request whose secret is empty is denied, and not made.
	Secrets map[string]string
}

// drafter works out what a message decides of its request.
type drafter struct {
	path                 pathTemplate
	query, headers, form params
	// json is nil unless the template has it.
	json        *jsonTemplate
	credentials Credentials
	account     lookup.Set
	// sendsBody is false if a request has no body unless the template makes one.
	sendsBody bool
	// makesItems is set if bodies become items of a batch.
	makesItems bool
}

func newDrafter(o Options) (d drafter, err error) {
	d = drafter{credentials: o.Credentials, sendsBody: o.Method != http.MethodGet && o.Method != http.MethodDelete, makesItems: o.Batch != nil}
	var errs [6]error
	d.path, errs[0] = compilePath(o.Template.Path)
	d.query, errs[1] = compileParams("query", o.Template.Query)
	d.headers, errs[2] = compileParams("header_values", o.Template.HeaderValues)
	d.form, errs[3] = compileParams("form", o.Template.Form)
	if o.Template.JSON != nil {
		d.json = new(jsonTemplate)
		*d.json, errs[4] = compileJSON("json", gjson.ParseBytes(o.Template.JSON))
	}
	if o.Credentials.Field != "" {
		d.account, errs[5] = lookup.NewSet(o.Credentials.Field)
	}
	return d, errors.Join(errs[:]...)
}

// contentType is empty if a body is the message's own.
func (d drafter) contentType() string {
	switch {
	case d.json != nil:
		return "application/json"
	case d.form != nil:
		return "application/x-www-form-urlencoded"
	default:
		return ""
	}
}

// Draft implements broker.Requester. Its error names the field that is at fault, and never quotes a value.
func (s *Sink) Draft(m *broker.Message) (broker.Draft, error) {
	in := &expr.Input{Message: *m}
	to, errDestination := s.drafter.destination(in)
	body, errBody := s.drafter.body(in)
	return broker.Draft{Message: m, Destination: to.String(), Body: body}, cmp.Or(errDestination, errBody)
}

func (d drafter) destination(in *expr.Input) (to destination, _ error) {
	var errs [4]error
	to.path, errs[0] = d.path.render(in)
	to.query, errs[1] = d.query.encode(in)
	to.headerLines, errs[2] = d.headers.headerLines(in)
	to.account, errs[3] = d.accountOf(&in.Message)
	if len(to.path)+len(to.query) > maxLineBytes {
		return to, fmt.Errorf("its path and query would have over %d bytes", maxLineBytes)
	}
	return to, cmp.Or(errs[:]...)
}

func (d drafter) accountOf(m *broker.Message) (string, error) {
	if d.account == nil {
		return "", nil
	}
	name, found := d.account.Of(m)[d.credentials.Field]
	name = config.KeyDigest(name)
	_, listed := d.credentials.Secrets[name]
	switch {
	case !found:
		return "", fmt.Errorf("cannot pick its credentials: there is no field %s", d.credentials.Field)
	case !listed:
		return "", fmt.Errorf("cannot pick its credentials: credentials.refs does not list its %s", d.credentials.Field)
	default:
		return name, nil
	}
}

func (d drafter) body(in *expr.Input) (body []byte, err error) {
	switch {
	case d.form != nil:
		form, err := d.form.encode(in)
		return []byte(form), err
	case d.json != nil:
		body, err = d.json.appendTo(make([]byte, 0, len(in.Message.Body)+256), in)
	case d.sendsBody || d.makesItems:
		body = in.Message.Body
	}
	if err == nil && d.makesItems {
		return asItem(body)
	}
	return body, err
}

// destination is a broker.Draft's. The path and the query are encoded, and no part has a line break.
type destination struct {
	path, query, account string
	headerLines          []string
}

func (d destination) String() string {
	return strings.TrimRight(strings.Join(append([]string{d.path, d.query, d.account}, d.headerLines...), "\n"), "\n")
}

func parseDestination(text string) (d destination) {
	d.path, text, _ = strings.Cut(text, "\n")
	d.query, text, _ = strings.Cut(text, "\n")
	d.account, text, _ = strings.Cut(text, "\n")
	if text != "" {
		d.headerLines = strings.Split(text, "\n")
	}
	return d
}

// under returns the URL of the destination. Only the base has a say in the host.
func (d destination) under(base *url.URL) *url.URL {
	whole := *base
	if d.path != "" {
		whole.RawPath = strings.TrimSuffix(base.EscapedPath(), "/") + d.path
		whole.Path, _ = url.PathUnescape(whole.RawPath) // Both parts were encoded here.
	}
	if d.query != "" {
		whole.RawQuery = strings.TrimPrefix(base.RawQuery+"&"+d.query, "&")
	}
	return &whole
}
