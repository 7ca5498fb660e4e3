# NOT RUN: this lab passes containerlab's schema, but it has never been deployed, and SR Linux has
# never read spine2.cli. Spine2 is SR Linux, and the other routers are glbd.
name: srlinux

topology:
  kinds:
    linux:
      image: glbd
    nokia_srlinux:
      image: ghcr.io/nokia/srlinux:25.10.1

  nodes:
    leaf1:
      kind: linux
      env: {GLBD_ASN: 65001, GLBD_ROUTER_ID: 10.0.0.1, GLBD_NETWORKS: 10.0.0.1/32}
      exec: [ip address replace 10.0.0.1/32 dev lo]
    leaf2:
      kind: linux
      env: {GLBD_ASN: 65002, GLBD_ROUTER_ID: 10.0.0.2, GLBD_NETWORKS: 10.0.0.2/32}
      exec: [ip address replace 10.0.0.2/32 dev lo]
    spine1:
      kind: linux
      env: {GLBD_ASN: 65100, GLBD_ROUTER_ID: 10.0.1.1}
    spine2:
      kind: nokia_srlinux
      startup-config: spine2.cli

  links:
    - endpoints: ["leaf1:eth1", "spine1:eth1"]
    - endpoints: ["leaf2:eth1", "spine1:eth2"]
    - endpoints: ["leaf1:eth2", "spine2:ethernet-1/1"]
    - endpoints: ["leaf2:eth2", "spine2:ethernet-1/2"]
