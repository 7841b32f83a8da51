package webhook

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// reportedFailure returns the name of the field in which a JSON answer plainly reports a failure, or "". It knows the
// ways in which large vendors write one inside a 200; failure_test.go has a sample of each. A false alarm makes
// duplicates, so whatever could as well be a success is taken for one.
//
// The name is always one of those in this file, but for its letter case and separators, so it may be logged.
func reportedFailure(answer, request []byte) string {
	return failureIn(gjson.ParseBytes(answer), request, 0)
}

// deepestWrapper is enough for Tencent's Response.SendStatusSet[0].
const deepestWrapper = 3

func failureIn(value gjson.Result, request []byte, depth int) (name string) {
	switch {
	case depth > deepestWrapper:
	case value.IsArray():
		value.ForEach(func(_, item gjson.Result) bool {
			name = failureIn(item, request, depth+1)
			return name == ""
		})
	case value.IsObject():
		name = readEnvelope(value).failure(request, depth)
	}
	return name
}

// envelope is the fields of one object.
type envelope []field

type field struct {
	name string
	// kind is the name in lower case with no separators, so that err_code and errCode are alike.
	kind  string
	value gjson.Result
}

var separators = strings.NewReplacer("_", "", "-", "")

func readEnvelope(object gjson.Result) (e envelope) {
	object.ForEach(func(name, value gjson.Result) bool {
		e = append(e, field{name: name.Str, kind: separators.Replace(strings.ToLower(name.Str)), value: value})
		return true
	})
	return e
}

func (e envelope) failure(request []byte, depth int) string {
	if slices.ContainsFunc(e, func(f field) bool { return f.isFlag() && f.value.Type == gjson.True }) {
		return ""
	}
	for _, f := range e {
		if e.reportsFailure(f) && !f.echoes(request) {
			return f.name
		}
		if f.isWrapper() {
			name := failureIn(f.value, request, depth+1)
			if name != "" {
				return name
			}
		}
	}
	return ""
}

func (f field) isFlag() bool {
	return slices.Contains([]string{"ok", "success", "issuccess", "successful", "succeeded"}, f.kind)
}

// isWrapper leaves out data and result. They hold the thing that was stored, whose status is not that of the request.
func (f field) isWrapper() bool {
	return strings.HasSuffix(f.kind, "response") ||
		slices.Contains([]string{"responsemetadata", "baseresp", "meta", "messages", "sendstatusset"}, f.kind)
}

// echoes reports whether the request has the same field. Many endpoints answer with what they have stored, and a
// message may well be about a failure.
func (f field) echoes(request []byte) bool {
	sent := gjson.GetBytes(request, gjson.Escape(f.name))
	return sent.Exists() && (sent.String() == f.value.String() || sent.Type == gjson.JSON && f.value.Type == gjson.JSON)
}

func (e envelope) reportsFailure(f field) bool {
	if f.isFlag() {
		return f.value.Type == gjson.False || f.value.Raw == "0" || strings.EqualFold(f.value.Str, "false")
	}
	switch f.kind {
	case "error", "err", "errors", "errorresponse", "iserror", "haserror", "haserrors", "errortext", "rejectreason":
		return holdsError(f.value, 0)
	case "errcode", "errorcode", "errno":
		return holdsError(f.value, 0) && !e.explainsSuccess()
	case "failure", "failed", "failedcount", "failurecount", "failedrecordcount", "failedentrycount", "failedputcount":
		return f.value.Type == gjson.True || f.value.Num > 0 || f.value.IsArray() && holdsError(f.value, 0)
	case "code", "ret", "retcode", "returncode", "resultcode", "respcode", "responsecode", "statuscode":
		return e.isFailureCode(f.value) || e.isUnknownCode(f.value)
	case "status", "stat", "result":
		return e.isFailureCode(f.value)
	default:
		return false
	}
}

var (
	// nothingWrong matches the whole of a text that stands in for an absent error.
	nothingWrong = regexp.MustCompile(`(?i)^\s*(|0+|20\d|ok|no|none|null|nil|false|n/a|-|no[ _]?errors?|success\w*|成功|无)[.!]?\s*$`)
	// failureCodes matches a code that is a word for failure, or one of Alibaba Cloud's.
	failureCodes = regexp.MustCompile(`(?i)^(err|error|fail|failed|failure|nok|ko|is[vp]\..+)$`)
	failureWords = regexp.MustCompile(`(?i)fail|error|invalid|illegal|insufficient|not[ _]?(enough|found|allowed|ok)|exceed|denied|` +
		`unauthori[sz]ed|forbidden|unsuccess|too[ _]?many|throttl|失败|错误|不足|非法|无效|超限|超过|频繁|异常|不存在|不正确|不成功|欠费|黑名单`)
	successWords = regexp.MustCompile(`(?i)\b(ok|success\w*|succeed\w*|accepted|queued|created|updated|received|sent|submitted|done|saved|` +
		`no[ _]errors?|0 (errors|failed))\b|成功|已[接受提发]`)
	negations = regexp.MustCompile(`(?i)\b(not|cannot|never)\b|n't|[不未]成功`)
)

// holdsError reports whether the value of a field such as error says that there is one.
func holdsError(value gjson.Result, depth int) (found bool) {
	if value.Type != gjson.JSON {
		return value.Exists() && !nothingWrong.MatchString(value.String())
	}
	if depth > deepestWrapper {
		return true
	}
	for _, name := range []string{"code", "id"} {
		if value.IsObject() && value.Get(name).Raw == "0" {
			return false
		}
	}
	value.ForEach(func(_, part gjson.Result) bool {
		found = holdsError(part, depth+1)
		return !found
	})
	return found
}

// explanation returns the words that come with a code.
func (e envelope) explanation() string {
	kinds := []string{"msg", "message", "errmsg", "errormsg", "errormessage", "retmsg", "returnmsg", "statusmsg", "reason", "info", "description"}
	i := slices.IndexFunc(e, func(f field) bool { return f.value.Str != "" && slices.Contains(kinds, f.kind) })
	if i < 0 {
		return ""
	}
	const enough = 200
	text := e[i].value.Str
	return text[:min(len(text), enough)]
}

func (e envelope) explainsSuccess() bool {
	text := e.explanation()
	return successWords.MatchString(text) && !negations.MatchString(text)
}

// isFailureCode needs the explanation for most numbers: 0 and 1 each mean success to some vendors, and failure to others.
func (e envelope) isFailureCode(code gjson.Result) bool {
	number, err := strconv.Atoi(code.String())
	switch {
	case err != nil && code.Type != gjson.False:
		return failureCodes.MatchString(code.Str) || !strings.Contains(code.Str, " ") && failureWords.MatchString(code.Str) && e.explanation() != ""
	case number/100 == 2 || e.explainsSuccess():
		return false
	default:
		return number < 0 || number >= 400 && number < 600 || failureWords.MatchString(e.explanation())
	}
}

// successCodes are the numbers, besides 2xx, that some vendor gives for success.
var successCodes = []int{0, 1, 100, 1000, 2000, 10000, 20000, 100000}

// isUnknownCode reports whether a number that nobody uses for success comes with words that tell of none. In an object
// that has an id, a code is more likely a part of what was stored.
func (e envelope) isUnknownCode(code gjson.Result) bool {
	number, err := strconv.Atoi(code.String())
	hasID := slices.ContainsFunc(e, func(f field) bool { return f.kind == "id" })
	return err == nil && number/100 != 2 && !slices.Contains(successCodes, number) && !hasID && e.explanation() != "" && !e.explainsSuccess()
}
