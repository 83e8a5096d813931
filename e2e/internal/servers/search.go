//go:build unix

package servers

import (
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// SearchOptions describes a search server. The zero value is OpenSearch on a free port.
type SearchOptions struct {
	// Flavor picks the product and its version.
	Flavor SearchFlavor
	// Port fixes the HTTP port. The default is a free one.
	Port int
	// Security turns on HTTPS, API keys and the user Search.Superuser. Elasticsearch only.
	Security bool
	// Dir is where the folder for data and logs is created. The default is os.TempDir.
	// Under root the server runs as nobody, who must be able to enter Dir.
	Dir string
}

// Search is a running cluster of one node.
type Search struct {
	// URL has no credentials and no trailing slash.
	URL string
	// Superuser may do anything. It is zero without security.
	Superuser Credentials
	// CAFile is the PEM file of the authority that signed the server's certificate.
	// It is empty without security.
	CAFile string

	dir       string
	proc      *process
	transport *http.Transport
}

var consoleLogging = []string{
	"appender.console.type = Console",
	"appender.console.name = console",
	"appender.console.layout.type = PatternLayout",
	"appender.console.layout.pattern = [%d{ISO8601}][%p][%c{1.}] %m%n",
	"rootLogger.level = info",
	"rootLogger.appenderRef.console.ref = console",
}

// StartSearch installs the server if need be and returns once it accepts writes.
// After a failure nothing is left running.
func StartSearch(ctx context.Context, opts SearchOptions) (*Search, error) {
	s := &Search{transport: &http.Transport{}}
	if err := s.start(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", opts.Flavor, err), s.Stop())
	}
	return s, nil
}

func (s *Search) start(ctx context.Context, opts SearchOptions) error {
	if opts.Security && opts.Flavor == OpenSearch {
		return errors.New("option Security needs Elasticsearch: this OpenSearch build has no security plugin")
	}
	dist, err := opts.Flavor.install(ctx)
	if err != nil {
		return err
	}
	if s.dir, err = newDataDir(opts.Dir, "search"); err != nil {
		return err
	}
	config, tmp := filepath.Join(s.dir, "config"), filepath.Join(s.dir, "tmp")
	if err := errors.Join(os.Mkdir(config, 0o755), os.Mkdir(tmp, 0o755)); err != nil {
		return err
	}
	if err := s.configure(ctx, opts, dist, config, tmp); err != nil {
		return err
	}

	cmd := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(dist.home, "bin", dist.program))
	cmd.Dir = s.dir
	// The caller's own Java settings stay out.
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"),
		dist.envPrefix + "_JAVA_HOME=" + dist.javaHome,
		dist.envPrefix + "_PATH_CONF=" + config,
		dist.envPrefix + "_TMPDIR=" + tmp,
	}, dist.env...)
	if err := dropRoot(cmd, s.dir); err != nil {
		return err
	}
	s.proc, err = startProcess(dist.program, filepath.Join(s.dir, "server.log"), cmd)
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() == 0 {
		return fmt.Errorf("%w; it runs as nobody, who must be able to enter %s and %s", err, dist.home, s.dir)
	}
	if err != nil {
		return err
	}
	return s.proc.await(ctx, "to be ready", func(ctx context.Context) error {
		status, body, err := s.Do(ctx, http.MethodGet, "/_cluster/health?wait_for_status=yellow&wait_for_events=languid&timeout=2s", "")
		if err != nil || status == http.StatusOK {
			return err
		}
		return fmt.Errorf("status %d: %s", status, body)
	})
}

// configure picks the ports and fills the folder config.
func (s *Search) configure(ctx context.Context, opts SearchOptions, dist distribution, config, tmp string) error {
	httpPort, err := pickPort(ctx, opts.Port)
	if err != nil {
		return err
	}
	transportPort, err := FreePort(ctx)
	if err != nil {
		return err
	}
	settings := []string{
		"cluster.name: streamctl",
		"node.name: node",
		"discovery.type: single-node",
		"network.host: " + loopback,
		"http.port: " + strconv.Itoa(httpPort),
		"transport.port: " + strconv.Itoa(transportPort),
		"path.data: " + strconv.Quote(filepath.Join(s.dir, "data")),
		"path.logs: " + strconv.Quote(filepath.Join(s.dir, "logs")),
		// A nearly full disk would otherwise make every index read-only.
		"cluster.routing.allocation.disk.threshold_enabled: false",
		// The serial collector lets garbage fill the heap, which this breaker takes for load.
		"indices.breaker.total.use_real_memory: false",
	}
	if opts.Flavor != OpenSearch {
		settings = append(settings, "xpack.security.enabled: "+strconv.FormatBool(opts.Security))
	}
	s.URL = "http://" + address(httpPort)
	if opts.Security {
		s.URL = "https://" + address(httpPort)
		security, err := s.secure(config)
		if err != nil {
			return err
		}
		settings = append(settings, security...)
	}
	return errors.Join(
		writeLines(config, dist.program+".yml", slices.Concat(settings, dist.settings)...),
		writeLines(config, "jvm.options", slices.Concat(jvmOptions, dist.jvmOptions, []string{"-Djava.io.tmpdir=" + tmp})...),
		writeLines(config, "log4j2.properties", consoleLogging...),
	)
}

// secure writes the certificates and the superuser into config, and returns their settings.
func (s *Search) secure(config string) ([]string, error) {
	certs, err := writeCerts(config)
	if err != nil {
		return nil, err
	}
	s.CAFile = certs.ca
	s.transport.TLSClientConfig = &tls.Config{RootCAs: certs.roots}
	s.Superuser = newCredentials("admin")
	hash, err := hashPassword(s.Superuser.Password)
	if err != nil {
		return nil, err
	}
	settings := []string{
		"xpack.security.authc.api_key.enabled: true",
		"xpack.security.http.ssl.enabled: true",
		"xpack.security.http.ssl.certificate: " + strconv.Quote(certs.cert),
		"xpack.security.http.ssl.key: " + strconv.Quote(certs.key),
	}
	return settings, errors.Join(
		writeLines(config, "users", s.Superuser.Username+":"+hash),
		writeLines(config, "users_roles", "superuser:"+s.Superuser.Username),
	)
}

// hashPassword returns an entry for Elasticsearch's users file, sparing a run of its Java tool.
func hashPassword(password string) (string, error) {
	const rounds, size = 10000, 32
	salt := make([]byte, size)
	if _, err := rand.Read(salt); err != nil {
		return "", err
	}
	key, err := pbkdf2.Key(sha512.New, password, salt, rounds, size)
	if err != nil {
		return "", err
	}
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("{PBKDF2}%d$%s$%s", rounds, encode(salt), encode(key)), nil
}

// Do sends a request as the superuser. path starts with a slash and may have a query; body is
// JSON, the lines of a bulk request, or empty. No HTTP status counts as an error.
func (s *Search) Do(ctx context.Context, method, path, body string) (status int, reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if s.Superuser != (Credentials{}) {
		request.SetBasicAuth(s.Superuser.Username, s.Superuser.Password)
	}
	response, err := (&http.Client{Transport: s.transport}).Do(request)
	if err != nil {
		return 0, nil, err
	}
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, errors.Join(err, response.Body.Close())
}

// Stop kills the server and deletes its data. It may be called again.
func (s *Search) Stop() error {
	s.transport.CloseIdleConnections()
	return errors.Join(s.proc.kill(), os.RemoveAll(s.dir))
}
