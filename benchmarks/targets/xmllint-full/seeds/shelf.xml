<!DOCTYPE shelf [<!ELEMENT shelf (book*)><!ELEMENT book (#PCDATA)><!ATTLIST book id ID #IMPLIED><!ENTITY by "Ann">]>
<shelf><book id="a">&by;</book><book><![CDATA[1 < 2]]></book></shelf>
