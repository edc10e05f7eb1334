name: bear
description: >-
  Which of a relation's 5 to 60 answers makes the likeliest statement about a subject?
  BEAR's 7,731 facts (Wiland, Ploner and Akbik, 2024; no licence is stated).
source:
  url: https://raw.githubusercontent.com/lm-pub-quiz/BEAR/3818fdc029d335b603631255c135d2a87b0bd24d/BEAR/
  local: bear
  sha256:
    metadata_relations.json: 2e5bf0645cd2bf1eb5533664a23a962cebf733ba4255f461d942c26e2ad3d8ab
    P6.jsonl: e007d6d9bcc75d970891c4590582c34ff359084627463cc4e47e8e597d0d399a
    P19.jsonl: 9e46f6a857dc310c55eca994afb4185e0e5fea9b473853102fd21e9b4d7681d2
    P20.jsonl: be5ec35aa397c13f5afbff1d544f6a809955883d6e4ad18f20861bbea9b86c30
    P26.jsonl: f5eb625886b3cfe1db4b7e44aad145c95137e5afde726210ee5ecbd2c9b780b8
    P27.jsonl: 3b10871f460d2c0327f0f0338f180582fdf67f18b890d23b3fbe0f5e4f8c4c14
    P30.jsonl: e63938f003ba9f65faf4b6156d86e0326240e47ee9b9a8d8e2a66bc5e39a0264
    P36.jsonl: 7734af16de888da0f48e6bfda73cf95d6623437df7f830d8eb9c25ebadd7fba6
    P37.jsonl: 8fc416a87a54060def9f0610d9809ea3b5df43d53bdca6ab02be3df52f323005
    P50.jsonl: 00addaa0dc43d885ba556a2f08c27a2d90bc5b9a839e1ac18d311c96828b9aca
    P53.jsonl: 7be15895687cea2462c3243851af85cafee7ec8fc0f1d70f00fa166f6a99c803
    P57.jsonl: e6da0902e7c7de1d4354e928b4139280cb86efa4cee743b4c0a8ae5a0c155eec
    P58.jsonl: 406ff37b60bf3cb02d9703c45a934531e3607689030ca15cddc4a0f7eedcd8dd
    P69.jsonl: f244230e8d009e12d2953715a055a999726d008dece2d8f2cba838777a687b96
    P87.jsonl: b1139764a3d530a7aa5b37c7b93cd4f8ecc0f7c884172f16da7e25e25a51cb0a
    P98.jsonl: b7926d7a12801f83ae42735c037b099085ecdb04f4de41aabd7555d6fe92b02c
    P103.jsonl: b11e836eead333ab0c8c14af4f0d2c749359f46edb94729571ad94b4b1c7fd75
    P105.jsonl: e984dbc295cc48419a7a3012f64f8939b39c02b2db611cb60c3c2cf82662ba6a
    P108.jsonl: 37794938802f0db434c0bd6b6df56aeebe5c1acd212a1640fa3af1536327b879
    P115.jsonl: 3d505b0625fc9ebae01cda228f35ca43b56f7303db0e73480401016e16d1373f
    P127.jsonl: d5a1e69acee8bd9506ce60c9db1d421303f02f97850cf2c221eddbcd401c9de7
    P131.jsonl: d192bc1668ae4065dc6b367071ae8dee0de48480207c0913fc7f96cb28c8aba7
    P137.jsonl: 2584df42c093af5c7a6967a4bb896847ca4027d320bf846b33c5f83d3544368a
    P162.jsonl: f87c5cd4aeb179250cb8d222ee805dfcec7d313eec7d86c81511b1a68ed789c5
    P170.jsonl: 6947e82ba0b000b75759261da1d9d6f9398e5bb8437a60ecc22e74fa4bf3c88a
    P171.jsonl: 5b9dc5d3ae9aa17d19d24b5dc93f3fc0ee30319f5149ffed168dc8e0424ef54f
    P175.jsonl: 9c199a2601953518138f2176eb5133ad72dd42d2aa1600c1622a726a62f9d352
    P176.jsonl: a163601f70c159a29beea17649470ab402d1c82e7ed4aa70cbdebb7f5950222f
    P177.jsonl: 2617927e5d01736e6c0b9c76d6c0b76526b44bc85c75103b87e81e7467e4d503
    P178.jsonl: 8211500770aa141f1f1387e4321946890d5829f209e12223d512a0c8c51742c6
    P179.jsonl: 5fc9582a9d63b744e2bb3347c800823e85027378382d6494a5edda6d87ffc8c9
    P185.jsonl: db72023cc7a695786186bba79636a1031ea42d530adf1f6cbcf36ec359658ae1
    P190.jsonl: 9c6eff20fae7bcf0443ed3e9b645b5c0b1dcb52fde5424ddfb4024041aeb1259
    P206.jsonl: 78cbc6bb636524e342457fd9d1bacb301186b38f93e94a5bcf567981264fb7c5
    P272.jsonl: c6bc8af776b87ca5628227ec757b59355cb709d4624ee62035e7922ec0b00191
    P291.jsonl: 699fb201bea6bc69b8010f546ee76b52b90fa5465e57f9dcf819288861919c28
    P344.jsonl: 5de8903d9b731c8bfe8bc4bd80585328556fc616c2fa909612de4074339aba04
    P364.jsonl: 79e413977f823e98b6983bf177845d37845d1b0c0a6ae1dbc57e25134c02ee98
    P403.jsonl: 20f61ea85eaaa683b62895648d27db1984f282e764c7def92f6a0d62ebebbb04
    P412.jsonl: 07f7b9b97692ac90026bc3011f3841eb1e9a88a92a20006b71b40df4761b75d2
    P413.jsonl: 5d1827850c3cbaf112d030ec49ddb96edd5220350812429ae864da42fa22df6a
    P427.jsonl: a871a456672e7c62f4bffb29731c33e53ef6ed4db96db91e47616f992685028f
    P449.jsonl: 20837621fcec23f2f70cc20bde618a3cb2350c7a3d41eac80188bbb70b19bf2b
    P463.jsonl: f9799a2d2abe7f818406b7a5178a9a9045c0d79313c5854d585641090074d97a
    P466.jsonl: af7bb663ea0904ddf057bb16a5e2817113da4f17342f9e16cb81c3566f07b7d0
    P509.jsonl: 6a300de80a2dabdfc08636e853a51543c3f44d803f0e21cada65c23231dd0c38
    P610.jsonl: 7807d53c6d35a2a543d5d47833a76414c08932cb765abbab0ad68a9f4ca870b4
    P611.jsonl: c611947d707060a1590b4c031941fd62057444085e9d05c9d93bcc44bcf99bbd
    P641.jsonl: 91155f6a666154367e6e06975903d693a07555cf7371f623ce4554e89ea8f5d5
    P676.jsonl: d6bd0a15f135ac282b3effeff4f0c94fe878164fde2208bcb5dc9d95d70dd919
    P1303.jsonl: 6c70d12403a218e4c125d3c290a2752dda67969b9ff45fc492a82897e4dba873
    P1376.jsonl: 432e4bad0b89193780cbc0f61ee57dba266d560feb991900252b63ec7b350e63
    P1412.jsonl: 6c45c7ddb795a8d774ad46e93257f38f6bae6342057449682b992293e6a3df26
    P1441.jsonl: b9990ad76a3902861f69049b1a972e1f109ac0e3776d439501999f81d241d277
    P1532.jsonl: 572ebe8692eab54d40e8426519d862581af1e00252f237329958b1b65a3e8a66
    P2632.jsonl: 1f9dd226ac586d4abae1960725b72dbd339795086354b69aae187cf53dda3461
    P3373.jsonl: 48277edbcb235ce525c8cba646ebab474156043530ad5876374b609855da7927
    P4552.jsonl: 3b355433eb338600e3b1194dc8575d0bed762af4ff31a4b81c6eff18da3a407f
    P6886.jsonl: 9a9155db44da4881abf7272df8fc560bbe79d8d6c2396caabfd86d42617c5b02
    P7937.jsonl: 87b814f38c7ab10f0803c569adbf7eb86e4d9f0cf4d5957800d48a396c852857
    P7959.jsonl: 5fb418e17a8876074abb24eb1e2ec56ac10be033ab9698da5d4cac3c360bf68a
  file_column: relation
  metadata: metadata_relations.json
options: answer_space_labels
correct: answer_idx
correct_as: position_from_0
derived:
  # Two relations are the inverses of others: Harare is the capital of Zimbabwe, and Zimbabwe has the capital Harare.
  inverse_subject: "{{ obj_label if relation in ['P1376', 'P466'] else sub_label }}"
group: [sub_label, inverse_subject]
slices: [relation]
# The published method: each of the three templates is filled in, given a capital, and scored as a whole.
prompts:
  - context: ""
    option: >-
      {% set text = templates_1.replace("[X]", sub_label).replace("[Y]", option) %}{{ text[0] | upper }}{{ text[1:] }}
  - context: ""
    option: >-
      {% set text = templates_2.replace("[X]", sub_label).replace("[Y]", option) %}{{ text[0] | upper }}{{ text[1:] }}
  - context: ""
    option: >-
      {% set text = templates_3.replace("[X]", sub_label).replace("[Y]", option) %}{{ text[0] | upper }}{{ text[1:] }}
