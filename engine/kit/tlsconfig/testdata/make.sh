#!/bin/sh
# Makes the test stores with OpenSSL and Java's keytool. The keys guard nothing.
set -eu
rm -f ./*.pem ./*.p12 ./*.jks
new="openssl req -x509 -days 36500 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
$new -subj /CN=authority -keyout ca-key.pem -out ca.pem
$new -subj /CN=peer -addext subjectAltName=DNS:peer.test -CA ca.pem -CAkey ca-key.pem -keyout key.pem -out cert.pem
rm ca-key.pem
openssl pkcs8 -topk8 -in key.pem -passout pass:keyword -out encrypted-key.pem
openssl pkcs12 -export -name peer -in cert.pem -inkey key.pem -passout pass:storeword -out keys.p12
keytool -importkeystore -srckeystore keys.p12 -srcstorepass storeword -alias peer \
	-destkeystore keys.jks -deststoretype JKS -deststorepass storeword -destkeypass keyword
trust="keytool -importcert -noprompt -alias authority -file ca.pem -storepass storeword"
$trust -keystore keys.p12
$trust -keystore trust.p12 -storetype PKCS12
$trust -keystore trust.jks -storetype JKS
