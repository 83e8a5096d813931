package marklogictest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// A failure is an error in MarkLogic's terms.
type failure struct {
	status  int // Zero for a failed query, whose status depends on the options.
	code    string
	message string
}

func (f *failure) Error() string { return f.code + ": " + f.message }

func refusal(status int, code, format string, args ...any) error {
	return &failure{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func queryError(code, format string, args ...any) error { return refusal(0, code, format, args...) }

func invalidRequest(format string, args ...any) error {
	return refusal(http.StatusBadRequest, "RESTAPI-INVALIDREQ", format, args...)
}

func invalidParameter(format string, args ...any) error {
	return refusal(http.StatusBadRequest, "REST-INVALIDPARAM", format, args...)
}

func invalidPlan(format string, args ...any) error {
	return refusal(http.StatusBadRequest, "OPTIC-INVALARGS", format, args...)
}

func asFailure(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	return &failure{code: "XDMP-INTERNAL", message: err.Error()}
}

// refuse sends err in the format that the client asked for.
func (s *Server) refuse(x *exchange, err error) {
	f := asFailure(err)
	status, code := f.status, f.code
	switch {
	case status == 0 && s.opts.QueryErrorsAs400:
		status = http.StatusBadRequest
	case status == 0:
		status, code = http.StatusInternalServerError, "INTERNAL ERROR"
	}
	if strings.Contains(cmp.Or(x.mediaType("X-Error-Accept"), x.mediaType("Accept")), "json") {
		s.send(x, status, jsonType, fmt.Sprintf(`{"errorResponse":{"statusCode":%d,"status":%s,"messageCode":%s,"message":%s}}`,
			status, quoteJSON(http.StatusText(status)), quoteJSON(code), quoteJSON(f.Error())))
		return
	}
	s.send(x, status, xmlType, fmt.Sprintf(`<error-response xmlns="http://marklogic.com/xdmp/error"><status-code>%d</status-code>`+
		`<status>%s</status><message-code>%s</message-code><message>%s</message></error-response>`,
		status, http.StatusText(status), xmlText.Replace(code), xmlText.Replace(f.Error())))
}
