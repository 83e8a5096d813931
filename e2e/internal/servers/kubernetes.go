//go:build unix

package servers

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

const kubernetesVersion, etcdVersion = "1.34.3", "3.4.16"

// Kubernetes is a running API server with its etcd. It has no nodes and no controllers, so no pod ever starts.
type Kubernetes struct {
	url, token string
	client     *http.Client
	dir        string
	etcd, api  *process
}

// StartKubernetes installs both programs if need be and returns once the API server is ready.
// After a failure nothing is left running.
func StartKubernetes(ctx context.Context) (*Kubernetes, error) {
	k := &Kubernetes{token: rand.Text()}
	if err := k.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start Kubernetes: %w", err), k.Stop())
	}
	return k, nil
}

func (k *Kubernetes) start(ctx context.Context) (err error) {
	if k.dir, err = newDataDir("", "kubernetes"); err != nil {
		return err
	}
	var ports [3]int
	for i := range ports {
		if ports[i], err = FreePort(ctx); err != nil {
			return err
		}
	}
	certs, err := writeCerts(k.dir)
	if err != nil {
		return err
	}
	if err := writeLines(k.dir, "tokens.csv", k.token+",admin,1,system:masters"); err != nil {
		return err
	}
	clients, peers := "http://"+address(ports[0]), "http://"+address(ports[1])
	k.url = "https://" + address(ports[2])
	k.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: certs.roots, MinVersion: tls.VersionTLS12}}}

	k.etcd, err = k.launch(ctx, "etcd", etcdVersion, "etcd", "--data-dir=etcd", "--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
	if err != nil {
		return err
	}
	if err := k.etcd.await(ctx, "to listen", func(ctx context.Context) error { return dialPort(ctx, ports[0]) }); err != nil {
		return err
	}
	k.api, err = k.launch(ctx, "kubernetes-server", kubernetesVersion, "kube-apiserver", "--etcd-servers="+clients,
		"--bind-address="+loopback, "--advertise-address="+loopback, "--secure-port="+strconv.Itoa(ports[2]), "--endpoint-reconciler-type=none",
		"--tls-cert-file="+certs.cert, "--tls-private-key-file="+certs.key, "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer="+k.url, "--service-account-key-file="+certs.cert, "--service-account-signing-key-file="+certs.key,
		"--service-cluster-ip-range=10.0.0.0/24", "--disable-admission-plugins=ServiceAccount")
	if err != nil {
		return err
	}
	return k.api.await(ctx, "to be ready", func(ctx context.Context) error {
		_, err := k.Do(ctx, http.MethodGet, "/readyz", nil)
		return err
	})
}

// launch starts a program of a package on conda-forge.
func (k *Kubernetes) launch(ctx context.Context, name, version, program string, args ...string) (*process, error) {
	prefix, err := Install(ctx, name+"-"+version, func(dir string) error { return condaCreate(ctx, "Kubernetes", name+"="+version, dir) })
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(prefix, "bin", program), args...)
	cmd.Dir, cmd.Env = k.dir, []string{"HOME=" + k.dir, "TMPDIR=" + k.dir}
	return startProcess(program, filepath.Join(k.dir, program+".log"), cmd)
}

// Do sends YAML, or JSON, as an administrator, and returns the reply's JSON. Any status but a success is an error.
func (k *Kubernetes) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, k.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+k.token)
	request.Header.Set("Content-Type", "application/yaml")
	response, err := k.client.Do(request)
	if err != nil {
		return nil, err
	}
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return reply, errors.Join(err, response.Body.Close())
}

// Stop kills both processes and deletes the data. It may be called again.
func (k *Kubernetes) Stop() error {
	return errors.Join(k.api.kill(), k.etcd.kill(), os.RemoveAll(k.dir))
}
