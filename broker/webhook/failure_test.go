package webhook

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheWaysInWhichVendorsReportAFailure(t *testing.T) {
	for _, c := range []struct{ vendor, failure, success, field string }{
		{"Slack", `{"ok":false,"error":"channel_not_found"}`, `{"ok":true,"warning":"missing_charset"}`, "ok"},
		{"Vonage", `{"message-count":"1","messages":[{"status":"9","error-text":"Quota Exceeded - rejected"}]}`,
			`{"message-count":"1","messages":[{"to":"1","status":"0","remaining-balance":"3.1"}]}`, "error-text"},
		{"Elasticsearch", `{"took":3,"errors":true,"items":[]}`, `{"took":3,"errors":false,"items":[]}`, "errors"},
		{"GraphQL", `{"errors":[{"message":"Throttled"}],"data":null}`, `{"data":{"a":1},"errors":[]}`, "errors"},
		{"JSON-RPC", `{"jsonrpc":"2.0","error":{"code":-32601,"message":"x"},"id":1}`, `{"result":false,"error":null,"id":1}`, "error"},
		{"Postmark", `[{"ErrorCode":406,"Message":"Inactive recipient"}]`, `[{"ErrorCode":0,"Message":"OK"}]`, "ErrorCode"},
		{"Mandrill", `[{"status":"rejected","reject_reason":"hard-bounce"}]`, `[{"status":"sent","reject_reason":null}]`, "reject_reason"},
		{"Marketo", `{"requestId":"a","success":false,"errors":[{"code":"606"}]}`, `{"success":true,"errors":[]}`, "success"},
		{"Kinesis", `{"FailedRecordCount":1,"Records":[]}`, `{"FailedRecordCount":0,"Records":[]}`, "FailedRecordCount"},
		{"Mixpanel", `{"status":0,"error":"token, missing or empty"}`, `{"status":1,"error":null}`, "error"},
		{"JSend", `{"status":"fail","data":{"title":"is required"}}`, `{"status":"success","data":{"status":"failed"}}`, "status"},
		{"Alibaba Cloud", `{"Message":"账户余额不足","Code":"isv.AMOUNT_NOT_ENOUGH"}`, `{"Message":"OK","BizId":"9","Code":"OK"}`, "Code"},
		{"Tencent Cloud", `{"Response":{"Error":{"Code":"AuthFailure","Message":"x"}}}`, `{"Response":{"RequestId":"a"}}`, "Error"},
		{"Tencent SMS", `{"Response":{"SendStatusSet":[{"Code":"LimitExceeded.PhoneNumberDailyLimit","Message":"x"}]}}`,
			`{"Response":{"SendStatusSet":[{"Code":"Ok","Message":"send success"}]}}`, "Code"},
		{"Volcengine", `{"ResponseMetadata":{"Error":{"Code":"RE:0001"}}}`, `{"ResponseMetadata":{"Action":"SendSms"}}`, "Error"},
		{"WeChat and DingTalk", `{"errcode":45009,"errmsg":"api freq out of limit"}`, `{"errcode":0,"errmsg":"ok"}`, "errcode"},
		{"Feishu", `{"code":19024,"msg":"Key Words Not Found"}`, `{"StatusCode":0,"code":0,"data":{},"msg":"success"}`, "code"},
		{"Alipay", `{"alipay_trade_pay_response":{"code":"40004","msg":"Business Failed"}}`,
			`{"alipay_trade_pay_response":{"code":"10000","msg":"Success"}}`, "code"},
		{"Taobao", `{"error_response":{"code":15,"msg":"Remote service error"}}`, `{"a_send_response":{"result":{"success":true}}}`, "error_response"},
		{"Amap", `{"status":"0","info":"INVALID_USER_KEY"}`, `{"status":"1","info":"OK","infocode":"10000"}`, "status"},
		{"ThinkPHP", `{"code":0,"msg":"发送失败"}`, `{"code":1,"msg":"发送成功"}`, "code"},
		{"a code of its own", `{"code":1002,"msg":"out of credit"}`, `{"code":2,"msg":"提交成功"}`, "code"},
		{"a status in the body", `{"code":500}`, `{"code":200}`, "code"},
		{"a negative code", `{"ret":-1}`, `{"ret":0}`, "ret"},
		{"a negation", `{"code":7,"message":"not sent"}`, `{"code":7,"message":"sent"}`, "code"},
	} {
		assert.Equal(t, c.field, reportedFailure([]byte(c.failure), nil), c.vendor)
		assert.Empty(t, reportedFailure([]byte(c.success), nil), c.vendor)
	}
}

func TestAnswersThatOnlyLookLikeAFailure(t *testing.T) {
	for _, answer := range []string{
		``, `ok`, `error`, `false`, `[]`, `{}`, `<error/>`, `{"error":""}`, `{"error":false}`, `{"error":0}`, `{"error":"none"}`, `{"error":{}}`,
		`{"error":{"code":0,"message":"fine"}}`, `{"error":{"code":"","message":null}}`, `{"errors":null}`, `{"errors":0}`, `{"errors":{"to":[]}}`,
		`{"code":"000000","description":"Success"}`, `{"code":20000,"message":"ok"}`, `{"code":1}`, `{"code":48213}`, `{"code":"SPRING10"}`,
		`{"code":0,"message":"no error"}`, `{"code":200,"message":"error report stored"}`, `{"id":7,"code":4711,"message":"hello"}`,
		`{"status":"queued","error_code":null,"error_message":null}`, `{"status":202}`, `{"status":false}`, `{"errcode":"0"}`, `{"errno":200}`,
		`{"success":true,"messages":[{"code":1234,"message":"deprecated"}]}`, `{"success":1,"failure":0}`, `{"failed":[]}`,
		`{"data":{"error":"disk full"}}`, `{"result":{"ok":false}}`, `{"message":"payment failed"}`, `{"result":42,"message":"the sum"}`,
	} {
		assert.Empty(t, reportedFailure([]byte(answer), nil), answer)
	}
}

func TestAnEchoOfTheMessageIsNoFailure(t *testing.T) {
	request := []byte(`{"status": "failed", "error": {"text": "card declined"}, "ok": false}`)
	require.Empty(t, reportedFailure([]byte(`{"id":1,"error":{"text":"card declined"},"ok":false,"status":"failed"}`), request))
	require.Equal(t, "error", reportedFailure([]byte(`{"error":"no credit"}`), request))
}

func TestADeepOrCutAnswerIsJudgedByWhatIsThere(t *testing.T) {
	require.Empty(t, reportedFailure([]byte(strings.Repeat("[", MaxAnswerBytes)), nil))
	require.Equal(t, "errors", reportedFailure([]byte(`{"errors":true,"items":[{"index":{"_id":"`), nil))
}
